"""The module of exporter.rs, exported once. `scripts/python build` builds that program."""

import json
import shutil
import subprocess

import pytest
import tilefold


@pytest.fixture(scope="session")
def original(examples, tmp_path_factory):
    directory = tmp_path_factory.mktemp("export")
    subprocess.run([examples / "exporter", directory], check=True)
    return directory


@pytest.fixture(scope="session")
def gpu(original):
    return tilefold.load(original)


class Export:
    """A copy that a test may damage. It has the images for sm_90 and gfx942, in that order."""

    def __init__(self, original, directory):
        self.directory = shutil.copytree(original, directory)
        self.file = directory / "manifest.json"
        self.manifest = json.loads(self.file.read_text())
        images = {image["target"]: image for image in self.manifest["images"]}
        self.manifest["images"] = [images["sm_90"], images["gfx942"]]

    def kernel(self, name):
        return next(each for each in self.manifest["kernels"] if each["name"] == name)

    def load(self):
        self.file.write_text(json.dumps(self.manifest))
        return tilefold.load(self.directory)


@pytest.fixture
def export(original, tmp_path):
    return Export(original, tmp_path / "émis ici")


@pytest.fixture(params=["sm_90", "gfx942"])
def target(request):
    with tilefold.cpu(f"emu:{request.param}"):
        yield request.param
