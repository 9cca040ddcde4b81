import gzip
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from sklearn.linear_model import Ridge

import pymoo_trees as pt


def study(names):
    return pt.Study(pmlb=names, methods={"ridge": Ridge()}, seeds=1)


@pytest.fixture
def content(bench):
    return gzip.compress(bench.table.to_csv(sep="\t", index=False).encode())


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The file that a server on loopback offers as the set `toy`, and the paths that it was asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    (tmp_path / "mirror" / "toy").mkdir(parents=True)
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "mirror")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("PYMOO_TREES_PMLB_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path / "mirror" / "toy" / "toy.tsv.gz", asked
        server.shutdown()


def test_a_set_is_downloaded_once(bench, content, mirror):
    offered, asked = mirror
    offered.write_bytes(content)
    for out in "one", "two":
        assert study("toy").run(bench.folder / out, jobs=0, report=False).settings["datasets"]["toy"]["rows"] == 60
    assert asked == ["/toy/toy.tsv.gz"]
    assert (bench.folder / "cache" / "toy.tsv.gz").read_bytes() == content


def test_a_filled_cache_and_a_narrowed_study_download_nothing(bench, content, mirror):
    (bench.folder / "toy.tsv.gz").write_bytes(content)
    results = study(["toy", "absent"]).run(bench.out, jobs=0, report=False, cache=bench.folder, datasets="toy")
    assert (list(results.runs["status"]), mirror[1]) == (["ok"], [])


@pytest.mark.parametrize("fault", ["absent", "cut short", "an error page"])
def test_a_bad_download_stays_out_of_the_cache(bench, content, mirror, fault):
    if fault != "absent":
        mirror[0].write_bytes(content[:-20] if fault == "cut short" else b"<html>Please log in</html>")
    with pytest.raises(pt.InputError, match=r"Cannot download .* save the file as .*toy\.tsv\.gz"):
        study("toy").run(bench.out)
    assert not list(bench.folder.glob("cache/*"))
    assert not bench.out.exists()
