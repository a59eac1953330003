"""Pictures of every format and depth, and the archives that they come in."""

import io
import itertools
import struct
import tarfile
import zlib

from harness import ROOT, ServiceTest
from workbooks import zipped

# 32 by 16 pixels and white in the top left quarter, to be turned clockwise.
TURNED = [ROOT / f"tests/fuzz/seeds/picture/turned.{extension}" for extension in ("webp", "heic", "avif")]


def png16(*samples):
    """One grey row."""

    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", len(samples), 1, 16, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(struct.pack(f">B{len(samples)}H", 0, *samples)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


def tiff(pixels, width, height=1, bits=8, samples=1, orientation=1, sample_format=1):
    """One strip of grey, or of red, green and blue. An even number of samples ends in alpha."""
    fields = {256: width, 257: height, 258: bits, 262: 1 + samples // 3, 274: orientation, 277: samples}
    fields |= {279: len(pixels), 339: sample_format} | ({} if samples % 2 else {338: 2})
    fields[273] = 14 + 12 * (len(fields) + 1)
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in sorted(fields.items()))
    return b"II*\0" + struct.pack("<IH", 8, len(fields)) + entries + bytes(4) + pixels


def tarred(members):
    """A member is bytes, or a link as (type, target)."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, member in members.items():
            entry = tarfile.TarInfo(name)
            if isinstance(member, tuple):
                (entry.type, entry.linkname), member = member, b""
            entry.size = len(member)
            archive.addfile(entry, io.BytesIO(member))
    return content.getvalue()


def dot(level):
    return tiff(bytes([level]), 1)


class PictureTest(ServiceTest):
    def read(self, content, query=""):
        """The rows, each with its pixels as one list, and the warnings' codes."""
        dataset = self.server.upload(content, query)
        rows = self.server.get(f"/v1/datasets/{dataset['id']}/rows")["rows"]
        for row in rows:
            row["image"] = [level for pixel in itertools.chain(*row["image"]) for level in pixel]
        return rows, [warning["code"] for warning in dataset["warnings"]]

    def pixels(self, content, query=""):
        return [row["image"] for row in self.read(content, query)[0]]

    def refuse(self, content, status, code):
        self.assert_problem(self.server.request("POST", "/v1/datasets", content), status, code)

    def test_every_format_is_turned_upright(self):
        stored = bytes([255] * 48 + [0] * 48) * 8 + bytes(96 * 8)
        for content in [*(path.read_bytes() for path in TURNED), tiff(stored, 32, 16, samples=3, orientation=6)]:
            self.assertEqual(self.server.upload(content)["columns"][0]["shape"], [32, 16, 3])
            [quarters] = self.pixels(content, "?image_size=2,2")
            self.assertEqual([level > 128 for level in quarters[::3]], [False, True, False, False])
            self.refuse(content[: len(content) * 3 // 4], 422, "broken_picture")

    def test_the_samples_of_a_tiff(self):
        self.assertEqual(self.pixels(tiff(b"\1\2\3\xff\1\2\3\0", 2, samples=4)), [[1, 2, 3, 255, 255, 255]])
        self.assertEqual(self.pixels(tiff(b"\0\x80", 1, samples=2)), [[127]])
        self.assertEqual(self.pixels(tiff(struct.pack("<4H", 341, 65535, 0, 0), 2, bits=16, samples=2)), [[85, 255]])
        self.assertEqual(self.pixels(tiff(b"\xff\xf5\x55", 2, bits=12)), [[255, 85]])
        self.assertEqual(self.pixels(tiff(struct.pack("<2f", 0.2, 1), 2, bits=32, sample_format=3)), [[51, 255]])
        self.refuse(tiff(b"\0\0", 1, bits=16, sample_format=2), 422, "unsupported_format")

    def test_a_small_file_cannot_ask_for_much_memory(self):
        self.refuse(tiff(b"\0", 9000, 9000), 413, "picture_too_large")

    def test_deep_pictures_share_one_white_level(self):
        for white in (255, 1023, 4095, 65535):
            pictures = {"a/1.png": png16(0, white * 2 // 3), "b/1.png": png16(white // 3, 65535)}
            self.assertEqual(self.pixels(zipped(pictures)), [[0, 170], [85, 255]])

    def test_a_model_keeps_the_white_level_of_its_training(self):
        levels = {"dim": 200, "bright": 3000}
        pictures = {f"{name}/{i}.png": png16(level + i, level) for name, level in levels.items() for i in range(20)}
        model = {"type": "network", "layers": [{"type": "flatten"}, {"type": "dense", "units": 1}]}
        spec = {"dataset": self.server.upload(zipped(pictures))["id"], "target": "label", "model": model}
        route = f"/v1/models/{self.server.train(spec)['id']}/predict"
        dim = self.server.post(route, png16(210, 210))["predictions"]
        self.assertEqual(self.server.post(route, dot(13))["predictions"], dim)
        stored = self.server.upload(png16(210, 210))["id"]
        self.assertEqual(self.server.post(route, {"dataset": stored})["predictions"], dim)
        too_bright = self.server.post(route, png16(9000, 9000))
        self.assertEqual([warning["code"] for warning in too_bright["warnings"]], ["picture_depth"])
        for path in TURNED:
            self.assertEqual(len(self.server.post(route, path.read_bytes())["predictions"]), 1)

    def test_the_classes_are_the_topmost_folders_that_differ(self):
        for folders, query, warnings in [
            ("cat/2023 dog/2023", "", ["inner_folders"]),
            ("pets/cat/indoor pets/dog/outdoor/far", "", ["inner_folders"]),
            ("cat dog/2024", "", ["inner_folders"]),
            ("seg_train/cat/2023 seg_test/dog/2024", "", ["mixed_folders", "inner_folders"]),
            ("2023-01/cat 2024-01/dog", "", ["mixed_folders"]),
            ("north/cat south/dog", "?member=cat,dog", ["mixed_folders"]),
        ]:
            rows, codes = self.read(zipped({f"{folder}/1.tif": dot(1) for folder in folders.split()}), query)
            self.assertEqual(([row["label"] for row in rows], codes), (["cat", "dog"], warnings), folders)
        for labels in (["2023", "2024"], ["train", "car"], ["part_ok", "part_bad"]):
            rows, _ = self.read(zipped({f"photos/{label}/1.tif": dot(1) for label in labels}))
            self.assertEqual([row["label"] for row in rows], labels)
        for folders in ("part_ok/2023 part_bad/2023", "part_ok/2023 part_bad/2024", "test_ok/2023 test_bad/2023"):
            rows, _ = self.read(zipped({f"{folder}/1.tif": dot(1) for folder in folders.split()}))
            self.assertEqual([row["label"] for row in rows], [folder.split("/")[0] for folder in folders.split()])

    def test_a_folder_of_loose_pictures_does_not_make_classes_of_the_parts(self):
        for folders in ("train/cat test/dog to_predict", "to_predict train/cat train/dog"):
            rows, _ = self.read(zipped({f"{folder}/1.tif": dot(1) for folder in folders.split()}))
            self.assertCountEqual([row["label"] for row in rows], ["cat", "dog", None], folders)

    def test_a_link_stands_for_what_it_leads_to(self):
        members = {
            "./a/early.tif": (tarfile.SYMTYPE, "../c/2.tif"),
            "./a/1.tif": dot(1),
            "./b/hard.tif": (tarfile.LNKTYPE, "./a/1.tif"),
            "./c": (tarfile.SYMTYPE, ".store"),
            "./.store/2.tif": dot(2),
        }
        rows, warnings = self.read(tarred(members))
        self.assertEqual([(row["label"], *row["image"]) for row in rows], [("a", 2), ("a", 1), ("b", 1), ("c", 2)])
        self.assertEqual(warnings, [])

    def test_a_link_to_nothing_is_reported(self):
        for target in ("/a/1.tif", "../../a/1.tif", "2.tif"):
            link = {"b/2.tif": (tarfile.SYMTYPE, target)}
            rows, warnings = self.read(tarred({"a/1.tif": dot(1), **link}))
            self.assertEqual((len(rows), warnings), (1, ["broken_links"]))
            self.refuse(tarred(link), 422, "broken_links")

    def test_a_link_to_a_table_is_no_second_table(self):
        content = tarred({"latest.csv": (tarfile.SYMTYPE, "may.csv"), "may.csv": b"n\n1\n"})
        for query in ("", "?member=latest.csv"):
            self.assertEqual(self.server.upload(content, query)["rows"], 1)

    def test_a_tar_that_is_cut_between_members_is_refused(self):
        content = tarred({"a/1.tif": dot(1), "b/1.tif": dot(2)})
        for blocks in (2, 4):
            self.refuse(content[: 512 * blocks], 422, "broken_archive")
        self.assertEqual(self.pixels(content[: 512 * 5]), [[1], [2]])
