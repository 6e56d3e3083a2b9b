"""Compiles the C core into the wheel. If that fails, the wheel has only the Python core."""

import shutil
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension

CORE = Path("src/otel_timers/core")


class CompileCore(BuildHookInterface):
    def initialize(self, version, build_data):
        # Outside the checkout, so that builds at the same time do not disturb each other.
        self.folder = tempfile.TemporaryDirectory()
        extension = Extension("native", [str(CORE / "native.c")])
        command = Distribution({"ext_modules": [extension]}).get_command_obj("build_ext")
        command.build_lib = command.build_temp = self.folder.name
        command.ensure_finalized()
        built = Path(command.get_ext_fullpath("native"))
        if version == "editable":
            (CORE / built.name).unlink(missing_ok=True)  # an earlier build's
        try:
            command.run()
        except Exception as error:
            self.app.display_warning(f"Installing without the C core: {error}")
            return
        if version == "editable":
            shutil.copy(built, CORE)
        else:
            build_data["force_include"][str(built)] = f"otel_timers/core/{built.name}"
            build_data.update(infer_tag=True, pure_python=False)

    def finalize(self, version, build_data, artifact_path):
        self.folder.cleanup()
