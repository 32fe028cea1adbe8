"""Exports that are old, new, damaged or saved by other tools."""

import json
import os
import random
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tilefold
import torch
from tilefold import InvalidError, UnavailableError

# All that the first release wrote, which had no batches, optional views or clusters.
FIRST_FIELDS = {
    *("format", "version", "images", "target", "file", "kernels", "name", "block", "shared_bytes"),
    *("arguments", "rust_type", "kind", "slots", "element_bytes", "layout", "extents", "written"),
    "may_overlap_written",
}


def works(module):
    y = np.zeros(1, "f4")
    module.row_max(1, np.array([1, 5, 2], "f4"), y)
    return y[0] == 5


def of_the_first_release(export):
    def only(value):
        if isinstance(value, list):
            return [only(each) for each in value]
        if not isinstance(value, dict) or "role" in value:
            return value
        return {name: only(each) for name, each in value.items() if name in FIRST_FIELDS}

    for name in ("copy", "optional", "cluster_sum"):
        export.manifest["kernels"].remove(export.kernel(name))
    export.manifest = only(export.manifest)


@pytest.mark.usefixtures("examples")
@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_the_files_that_the_first_release_wrote_run_and_are_checked(target):
    module, draw = (
        tilefold.load(Path(__file__).with_name("first_release")),
        np.random.default_rng(4),
    )
    x, greatest = draw.standard_normal((100, 3)).astype("f2").T, np.zeros(3, "f4")
    rows, bias, y = torch.arange(16.0).view(2, 8)[:, 4:], torch.arange(4.0), torch.zeros(2, 4)
    with tilefold.cpu(f"emu:{target}"):
        module.row_max(3, x, greatest)
        assert greatest.tolist() == x.max(1).tolist()
        module.row_max(3, x[::-1, 50::-1], greatest)
        assert greatest.tolist() == x[::-1, :51].max(1).tolist()
        module.reverse(2, rows, bias, y, 0.5, (-3, 40_000), 9)
        assert torch.equal(y, 0.5 * rows.flip(1) + bias - 120_000)
        with pytest.raises(TypeError, match="`x` must hold float16, not float32"):
            module.row_max(3, x.astype("f4"), greatest)
        with pytest.raises(InvalidError, match="`x` and `y` overlap"):
            module.reverse(2, y, bias, y, 0.5, (0, 0), 4)


def test_a_first_release_s_types_follow_from_how_they_are_written(export, target):
    of_the_first_release(export)
    module, y = export.load(), np.zeros((2, 2))
    assert works(module)
    module.plain(1, -7, (1.5, 65_000), [-1, 2, -3], y)
    assert y.tolist() == [[-7, 1.5], [65_000, -281]]
    with pytest.raises(InvalidError, match="`small` is 128"):
        module.plain(1, 128, (0, 0), [0, 0, 0], y)
    with pytest.raises(TypeError, match="`aligned` must hold float32, not int32"):
        module.layouts(1, np.zeros(4, "i4"), np.zeros(4, "f4"), np.zeros(4, "f4"))


def test_a_first_release_s_aliases_and_structs_have_only_a_size(export):
    of_the_first_release(export)
    module, x, y = export.load(), np.arange(4, dtype="f4"), np.zeros(4, "f4")
    module.scale(1, x, y, np.float32(2))
    assert y.tolist() == [0, 2, 4, 6]
    for gain in (2.0, np.float64(2), b""):
        with pytest.raises(TypeError, match="`gain` is a `Gain`.*export the module again"):
            module.scale(1, x, y, gain)
    with pytest.raises(TypeError, match="`x` has elements of 4 bytes.*not float64"):
        module.scale(1, np.zeros(4), y, np.float32(2))

    y, out = np.zeros((1, 6)), np.zeros((2, 6), "u1")
    module.records(1, struct.pack("<Id2ie2xI", 1, 2.5, -3, 4, 0.5, 9), b"abcdef", y, out)
    assert (y.tolist(), out[1].tobytes()) == ([[1, 2.5, -3, 4, 0.5, 9]], b"abcdef")


def test_what_a_later_release_adds_is_ignored(export):
    kernel = export.kernel("row_max")
    x = kernel["arguments"][0]
    for part in (export.manifest, export.manifest["images"][0], kernel, x, x["slots"][0]):
        part["added"] = {"later": True}
    x["type"] = "tf32"
    export.manifest["images"].insert(0, {"target": "sm_999", "file": "sm_999.ptx"})
    assert works(export.load())


def test_a_higher_version_is_refused_before_anything_else(export):
    export.manifest = {"format": "tilefold-manifest", "version": 2}
    with pytest.raises(InvalidError, match="manifest.json: it has version 2.*up to version 1"):
        export.load()


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("arguments.0.kind", "texture", "`x` has the kind `texture`"),
        ("arguments.0.layout", "tiled", "`x` has the layout `tiled`"),
        ("arguments.0.layout", "aligned", r"arguments\[0\].slots` must be"),
        ("arguments.0.kind", "batch", r"arguments\[0\].slots` must be"),
        ("arguments.0.slots.1.type", "b32", r"arguments\[0\].slots` must be"),
        ("arguments.0.element_bytes", 0, "element_bytes` must be a whole number from 1"),
        ("arguments.0.type", "f64", "type` must be a type of at most 4 bytes"),
        ("arguments.1.written", None, "written` must be true or false, but is missing"),
        ("block.0", 1025, r"block\[0\]` must be a whole number from 1 to 1024"),
        ("block.1", 2, r"block` must be \[x, 1, 1\]"),
        ("cluster", [17, 1, 1], "from 1 to 16"),
        ("shared_bytes", -16, "shared_bytes` must be a whole number"),
    ],
)
def test_a_wrong_field_of_a_kernel_is_named(export, path, value, message):
    *parents, last = (int(step) if step.isdigit() else step for step in path.split("."))
    part = export.kernel("row_max")
    for step in parents:
        part = part[step]
    part[last] = value
    with pytest.raises(InvalidError, match=f"manifest.json: kernel `row_max`: .*{message}"):
        export.load()


def test_too_many_arguments_are_refused(export):
    export.kernel("row_max")["arguments"] *= 100
    with pytest.raises(InvalidError, match="more than 3072 bytes of arguments"):
        export.load()


def test_no_change_to_a_manifest_does_worse_than_an_error(export):
    """A panic in Rust is no `Exception`, and would fail this."""

    def places(value):
        keys = value.keys() if isinstance(value, dict) else range(len(value))
        for key in keys:
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    export.manifest["kernels"] = [export.kernel("records"), export.kernel("plain")]
    all_places, draw, refused = list(places(export.manifest)), random.Random(3), 0
    values = [None, 0, 1, 3, 9, -1, 2**32 - 1, 2**64 - 1, 0.5, "", "f64", "(", "[", [], {}, True]
    for _ in range(300):
        part, key = draw.choice(all_places)
        old, part[key] = part[key], draw.choice(values)
        try:
            module, out = export.load(), np.zeros((2, 6), "u1")
            module.records(1, (True, 0, [0, 0], (0, 0)), (0, [0] * 4), np.zeros((1, 6)), out)
            module.plain(1, 0, (0, 0), [0] * 3, np.zeros((2, 2)))
        except (tilefold.Error, TypeError, AttributeError, OSError):
            refused += 1
        part[key] = old
    assert refused > 200


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "not JSON"),
        (b'{"format": "tilefold-manif', "not JSON.*line 1"),
        ("{}".encode("utf-16"), "not JSON in UTF-8"),
        (b"[" * 100_000, "not JSON"),
        (b"[]", '`format` must be "tilefold-manifest", but is missing'),
    ],
    ids=["empty", "cut short", "UTF-16", "deep", "another format"],
)
def test_a_damaged_manifest_is_refused(export, text, message):
    export.file.write_bytes(text)
    with pytest.raises(InvalidError, match=message):
        tilefold.load(export.directory)


def test_a_bom_and_crlf_do_no_harm(export):
    export.file.write_text(json.dumps(export.manifest, indent=1), "utf-8-sig", newline="\r\n")
    ptx = export.directory / "sm_90.ptx"
    ptx.write_text(ptx.read_text(), newline="\r\n")
    assert works(tilefold.load(str(export.directory)))


@pytest.mark.parametrize("name", ["manifest.json", "gfx942.hsaco"])
def test_a_missing_file_is_named(export, name):
    (export.directory / name).unlink()
    with pytest.raises(FileNotFoundError, match=name):
        tilefold.load(export.directory)
    os.mkfifo(export.directory / name)
    with pytest.raises(OSError, match=f"{name}: it is not a file"):
        tilefold.load(export.directory)


def test_a_file_outside_the_directory_is_refused(export):
    outside = (export.directory / "sm_90.ptx").rename(export.directory.parent / "sm_90.ptx")
    for name in ("../sm_90.ptx", str(outside), "a/../../sm_90.ptx"):
        export.manifest["images"][0]["file"] = name
        with pytest.raises(InvalidError, match="sm_90.ptx.*outside its directory"):
            export.load()


@pytest.mark.parametrize("index", [0, 1])
def test_a_damaged_image_is_refused(export, index):
    image = export.manifest["images"][index]
    file = export.directory / image["file"]
    code = file.read_bytes()
    assert image["crc32"] == zlib.crc32(code)
    file.write_bytes(code[:999] + bytes([code[999] ^ 1]) + code[1000:])
    with pytest.raises(InvalidError, match=f"{file.name} is damaged.*`crc32` differs"):
        export.load()

    del image["crc32"]
    for damaged in (b"", code[: len(code) // 2], code[:-20], b"\0" * 99 + code):
        file.write_bytes(damaged)
        with pytest.raises(InvalidError, match=f"{file.name} is damaged"):
            export.load()


def test_a_kernel_that_the_images_lack_is_refused(export):
    export.kernel("count")["name"] = "row"
    with pytest.raises(InvalidError, match="has no kernel `row`"):
        export.load()


def test_the_emulator_takes_a_target_that_the_export_has(export):
    del export.manifest["images"][0]
    module = export.load()
    assert works(module)
    with tilefold.cpu("emu:sm_90"), pytest.raises(UnavailableError, match=r"only for \[gfx942\]"):
        works(module)


def test_a_new_export_in_the_same_place_is_new_code(export):
    before, y, ptx = export.load(), np.zeros(1, "u4"), export.directory / "sm_90.ptx"
    before.names(1, 1, 0, 0, y)
    head, entry = ptx.read_text().split(".entry names(")
    ptx.write_text(f"{head}.entry names({entry.replace(', 100', ', 700', 1)}")
    export.manifest["images"][0]["crc32"] = zlib.crc32(ptx.read_bytes())
    for module, expected in [(export.load(), 700), (before, 100)]:
        module.names(1, 1, 0, 0, y)
        assert y[0] == expected
