"""Write docs/api.md from the docstrings of the public names: `python docs/build_api_reference.py`."""

import inspect
import re
import textwrap
from annotationlib import Format
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import msaf_scluster
from msaf_scluster import demo
from msaf_scluster.fine_tuning.api import FitReport
from msaf_scluster.remix.route import Route
from msaf_scluster.segmentation.graph import Graph
from msaf_scluster.settings import Settings

OUTPUT_PATH = Path(__file__).with_name("api.md")
LINE_WIDTH = 120
RETURNED_TYPES = (Settings, Graph, Route, FitReport)
# Members that the package's modules share, and that are not part of the public API.
INTERNAL_MEMBERS = {
    "compute_overlap",
    "expected_score",
    "find_section_indices",
    "from_beat_indices",
    "from_names",
    "function_indices",
    "matrices",
    "resolve_level_index",
    "saved_title",
    "sections_index",
    "start_probability",
    "type_names",
    "with_levels",
}
SECTION_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
LIST_SECTIONS = ("Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns")
INTRODUCTION = """\
# API reference

```python
import msaf_scluster

structure = msaf_scluster.analyze("song.mp3")
print(structure.sections[0])
```

[The Python API](python.md) is the guide to these names, and [In MSAF](msaf.md) covers the plugin's configuration keys.
`docs/build_api_reference.py` generates this page from the docstrings."""


def build_reference() -> str:
    """Return the reference as Markdown."""
    public_objects = {name: getattr(msaf_scluster, name) for name in msaf_scluster.__all__}
    blocks = [INTRODUCTION, "## Functions"]
    for name, value in (public_objects | {"demo.synthesise": demo.synthesise}).items():
        if inspect.isfunction(value):
            blocks.extend(format_function(name, value, heading="###"))
    blocks.append("## Classes")
    for value in filter(inspect.isclass, public_objects.values()):
        blocks.extend(format_class(value))
    blocks.append("## Types of returned values")
    for value in RETURNED_TYPES:
        blocks.extend(format_class(value, include_methods=False))
    blocks.append("## Constants")
    constants = [f"- `{name} = {value!r}`" for name, value in public_objects.items() if name.isupper()]
    blocks.append("\n".join([*constants, "- `__version__`: the package's version, as a string"]))
    return "\n\n".join(blocks) + "\n"


def format_class(cls: type, *, include_methods: bool = True) -> Iterator[str]:
    """Yield the Markdown blocks of a class, with what it inherits from the package's other classes."""
    classes = [base for base in cls.__mro__ if base.__module__.startswith("msaf_scluster")]
    summary, _ = parse_docstring(cls)
    yield f"### `{cls.__name__}`"
    yield summary
    attributes = [format_entries(parse_docstring(base)[1].get("Attributes", "")) for base in reversed(classes)]
    members = {
        name: value
        for base in reversed(classes)
        for name, value in vars(base).items()
        if not name.startswith("_") and name not in INTERNAL_MEMBERS
    }
    for name, member in members.items():
        if isinstance(member, property | cached_property):
            attributes.append(wrap_list_item(f"`{name}`: {parse_docstring(member)[0]}"))
    if any(attributes):
        yield "\n".join(filter(None, attributes))
    for name, member in members.items():
        if include_methods and (inspect.isfunction(member) or isinstance(member, classmethod)):
            yield from format_function(f"{cls.__name__}.{name}", getattr(cls, name), heading="####")


def format_function(name: str, function: Any, *, heading: str) -> Iterator[str]:
    """Yield the Markdown blocks of a function: its signature without annotations, and its docstring."""
    parameters = inspect.signature(function, annotation_format=Format.STRING).parameters.values()
    plain_parameters = [item.replace(annotation=item.empty) for item in parameters if item.name != "self"]
    signature = textwrap.fill(f"{name}{inspect.Signature(plain_parameters)}", LINE_WIDTH, subsequent_indent="    ")
    summary, sections = parse_docstring(function)
    yield f"{heading} `{name}`"
    yield f"```text\n{signature}\n```"
    yield summary
    for title, body in sections.items():
        yield f"{title}:"
        yield format_entries(body) if title in LIST_SECTIONS else body.strip()


def parse_docstring(value: object) -> tuple[str, dict[str, str]]:
    """Split a numpydoc docstring into its summary and the body of each section."""
    docstring = (inspect.getdoc(value) or "").replace("``", "`")
    summary, *parts = SECTION_HEADING.split(docstring)
    return summary.strip(), dict(zip(parts[::2], parts[1::2], strict=True))


def format_entries(body: str) -> str:
    """Convert the `name : type` entries of a numpydoc section, with their descriptions, to a Markdown list."""
    items = []
    for header, description in re.findall(r"^(\S.*)((?:\n+ +.*)*)", body, re.MULTILINE):
        name, _, type_description = header.partition(" : ")
        if name in INTERNAL_MEMBERS:
            continue
        item = f"`{name}` ({type_description})" if type_description else f"`{name}`"
        items.append(wrap_list_item(f"{item}: {description}" if description else item))
    return "\n".join(items)


def wrap_list_item(text: str) -> str:
    """Format a text as one item of a Markdown list."""
    return textwrap.fill(" ".join(text.split()), LINE_WIDTH, initial_indent="- ", subsequent_indent="  ")


if __name__ == "__main__":
    OUTPUT_PATH.write_text(build_reference(), encoding="utf-8")
