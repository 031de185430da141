"""This module makes the homes of colleagues who share a project's settings. None has run `install`."""

import os
import shlex
import shutil
import sys
from unittest.mock import patch

from otel_bridge.settings.folders import config_file, state_folder
from tests.support.agent_programs import write_program
from tests.support.live import kill_worker


class Colleague:
    """Has a home with a checkout in `project`, and a folder for the PATH that has no otel-bridge at first."""

    def __init__(self, home):
        self.home = home
        self.project = home / "project"
        self.project.mkdir()
        self.programs = home / "programs"
        self.env = {"HOME": str(home), "PATH": f"{self.programs}{os.pathsep}{os.defpath}"}
        with patch.dict(os.environ, self.env, clear=True):
            self.state = state_folder()
            self.config = config_file()

    def check_out(self, project):
        shutil.copytree(project, self.project, dirs_exist_ok=True)

    def get_otel_bridge(self, endpoint, python=sys.executable):
        """Put the command on the PATH, and name the team's endpoint in config.toml."""
        write_program(self.programs / "otel-bridge", f'exec {shlex.quote(str(python))} -m otel_bridge "$@"')
        self.config.parent.mkdir(parents=True, exist_ok=True)
        self.config.write_text(f'endpoint = "{endpoint}"\n')

    def add_to_path(self, environment):
        environment["PATH"] = f"{self.programs}{os.pathsep}{environment['PATH']}"

    def close(self):
        kill_worker(self.state)
