"""``python -m msaf_scluster`` is the ``msaf-scluster`` command."""

from .cli import main

if __name__ == "__main__":
    main()
