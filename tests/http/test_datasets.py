"""The dataset routes. What the readers make of a file is tested with the readers."""

import gzip
import hashlib
import socket
import struct

from harness import File, ServiceTest, endless_job, eventually, moons, small_job, to_csv, traind

TABLE = b"town,people\nAlby,120\nBrora,\nCrail,1640\n"
ROWS = [{"town": "Alby", "people": 120}, {"town": "Brora", "people": None}, {"town": "Crail", "people": 1640}]


def idx_file(values, *shape):
    return struct.pack(f">4B{len(shape)}I", 0, 0, 8, len(shape), *shape) + bytes(values)


class Datasets(ServiceTest):
    def rows(self, dataset, query=""):
        return self.server.get(f"/v1/datasets/{dataset['id']}/rows{query}")["rows"]

    def test_an_upload_is_described_and_can_be_fetched_again(self):
        response = self.server.request("POST", "/v1/datasets?name=North%20%26+south", TABLE)
        dataset = response.json
        self.assertEqual((response.status, dataset["name"], dataset["rows"]), (201, "North & south", 3))
        self.assertEqual((dataset["bytes"], dataset["sha256"]), (len(TABLE), hashlib.sha256(TABLE).hexdigest()))
        self.assertEqual(self.server.get(response.headers["Location"]), dataset)
        self.assertEqual(self.server.get("/v1/datasets?limit=1")["data"], [dataset])

    def test_a_reply_of_rows_holds_only_so_much_text(self):
        names = [f"{index:03}".ljust(900, "n") for index in range(70)]  # 63 MB in 1,000 rows, and 5 MB of texts
        dataset = self.server.upload([{**dict.fromkeys(names, 1), "note": "t" * 5000}] * 1000)
        response = self.server.request("GET", f"/v1/datasets/{dataset['id']}/rows?limit=1000")
        self.assert_problem(response, 422, "too_many_cells", ["67108864", "lower ?limit="])
        self.assertEqual(len(self.rows(dataset, "?offset=998&limit=1000")), 2)

    def test_rows_come_in_ranges(self):
        dataset = self.server.upload(TABLE)
        self.assertEqual(self.rows(dataset), ROWS)
        self.assertEqual(self.rows(dataset, "?offset=1&limit=1"), ROWS[1:2])
        self.assertEqual(self.rows(dataset, "?offset=99"), [])

    def test_a_form_names_the_dataset_after_its_file(self):
        dataset = self.server.post("/v1/datasets", form={"data": File(gzip.compress(TABLE), "towns.csv.gz")})
        self.assertEqual((dataset["name"], self.rows(dataset)), ("towns.csv.gz", ROWS))

    def test_parts_are_joined_side_by_side(self):
        form = {"image": File(idx_file(range(8), 2, 2, 2)), "label": File(idx_file([7, 9], 2)), "name": "digits"}
        dataset = self.server.post("/v1/datasets", form=form)
        self.assertEqual(dataset["name"], "digits")
        self.assertEqual(self.rows(dataset)[1], {"image": [[4, 5], [6, 7]], "label": 9})

    def test_a_large_body_arrives_whole_however_it_is_sent(self):
        content = to_csv(moons(30000))
        chunks = (content[start : start + 7001] for start in range(0, len(content), 7001))
        for options in [{"body": content}, {"body": chunks}, {"form": {"data": File(content)}}]:
            dataset = self.server.post("/v1/datasets", **options)
            self.assertEqual((dataset["rows"], dataset["sha256"]), (30000, hashlib.sha256(content).hexdigest()))

    def test_a_body_that_is_hashed_while_it_arrives(self):
        images, labels = idx_file(bytes(range(256)) * 20000, 2, 2560000), idx_file([7, 9], 2)
        for options, content in [
            ({"body": images}, images),
            ({"form": {"image": File(images), "name": "digits"}}, images),
            ({"form": {"label": File(labels), "image": File(images)}}, labels + images),
        ]:
            dataset = self.server.post("/v1/datasets", **options)
            self.assertEqual((dataset["rows"], dataset["sha256"]), (2, hashlib.sha256(content).hexdigest()))
            self.assertEqual((self.server.data / "datasets" / dataset["id"] / "sha256").read_text(), dataset["sha256"])
        self.assert_problem(self.server.request("POST", "/v1/datasets", images[:-1]), 422, "broken_array")

    def test_a_damaged_cell_is_found_before_it_is_used(self):
        server = self.start_server()
        dataset = server.upload(moons())["id"]
        model = server.train(small_job(dataset))["model"]
        columns = server.data / "datasets" / dataset / "columns"
        content = bytearray(columns.read_bytes())
        content[64] ^= 1  # the last bit of the first number
        columns.write_bytes(content)
        self.assertIn("damaged in its column", traind("check", "--data-dir", server.data).stdout)
        for path, body in [(f"/v1/models/{model}/predict", {"dataset": dataset}), ("/v1/jobs", small_job(dataset))]:
            self.assert_problem(server.request("POST", path, body), 500, "damaged_dataset")
        self.assert_problem(server.request("GET", f"/v1/datasets/{dataset}/rows"), 500, "damaged_dataset")

    def test_damage_to_a_large_dataset_is_found_after_it_has_been_read(self):
        dataset = self.server.upload(idx_file(bytes(range(250)) * 40000, 10000, 1000))["id"]
        for _ in range(2):
            self.server.get(f"/v1/datasets/{dataset}/rows?limit=1")
        with (self.server.data / "datasets" / dataset / "columns").open("r+b") as columns:
            columns.seek(columns.read().rindex(bytes(range(250))))
            columns.write(b"\xff")
        self.assert_problem(self.server.request("GET", f"/v1/datasets/{dataset}/rows"), 500, "damaged_dataset")

    def test_overrides_reach_the_reader_and_a_misspelt_one_is_refused(self):
        self.assertEqual(self.server.upload(TABLE, "?types=people:category")["columns"][1]["type"], "category")
        response = self.server.request("POST", "/v1/datasets?delimeter=;", TABLE)
        self.assert_problem(response, 422, "unknown_parameter", r"did you mean \"delimiter\"")

    def test_what_is_refused_leaves_no_file(self):
        server = self.start_server()
        self.assert_problem(server.request("POST", "/v1/datasets", b'a,b\n1,2\n3,"4\n5,6\n'), 422, mentions="line 3")
        self.assert_problem(server.request("POST", "/v1/datasets", b""), 422, "empty_body")
        self.assert_problem(server.request("POST", "/v1/datasets", form={"name": "x"}), 422, "no_file")
        cut_short = b'--b\r\nContent-Disposition: form-data; name="data"\r\n\r\n' + TABLE
        response = server.request(
            "POST", "/v1/datasets", cut_short, {"Content-Type": "multipart/form-data; boundary=b"}
        )
        self.assert_problem(response, 400, "invalid_multipart", "closing boundary")
        self.assertEqual(server.files(), [])

    def test_an_upload_that_is_broken_off_leaves_no_file(self):
        server = self.start_server()
        with socket.create_connection(("127.0.0.1", server.port)) as client:
            client.sendall(b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000\r\n\r\n")
            client.sendall(b"1,2\n" * 200000)
            eventually(server.files, "the upload to reach the disk")
        eventually(lambda: not server.files(), "the upload to be removed")

    def test_delete_waits_for_the_jobs_that_need_it_and_frees_the_disk(self):
        server = self.start_server()
        dataset = server.upload(moons())["id"]
        job = server.submit(endless_job(dataset))
        self.assert_problem(server.request("DELETE", f"/v1/datasets/{dataset}"), 409, "in_use", job)
        server.post(f"/v1/jobs/{job}/cancel")
        self.assertEqual(server.request("DELETE", f"/v1/datasets/{dataset}").status, 204)
        self.assert_problem(server.request("GET", f"/v1/datasets/{dataset}"), 404, "dataset_not_found")
        self.assert_problem(server.request("DELETE", f"/v1/datasets/{dataset}"), 404, "dataset_not_found")
        eventually(lambda: not server.files(), "the files to go")
