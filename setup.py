"""Adds the start-up files to the top of site-packages, which setup.cfg cannot express."""

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithStartUpFiles(build_py):
    def run(self) -> None:
        super().run()
        # An editable wheel ignores the build folder, and holds what is in the install folder.
        target = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        for name in ("msaf_scluster.pth", "msaf_scluster.start"):
            self.copy_file(f"startup/{name}", f"{target}/{name}")


setup(cmdclass={"build_py": BuildWithStartUpFiles})
