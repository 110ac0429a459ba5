import os

import pytest
from moto.server import ThreadedMotoServer
from pyarrow import fs

from augray.errors import InputError
from tests.data.directory_fixtures import get_shard_keys, make_image, make_paths, write_file, write_images


def test_modification_is_detected_with_unchanged_size_and_mtime(root, load_dataset):
    file = write_images(root, make_paths("a", "b", suffix="bmp")) / "a/0.bmp"
    before, times = load_dataset(root), file.stat()
    write_file(file, make_image("other"))
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert file.stat().st_size == times.st_size
    assert get_shard_keys(load_dataset(root)) != get_shard_keys(before)


def test_object_store_and_local_directory_give_the_same_dataset(root, load_dataset, executor, monkeypatch):
    for name, value in {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "DEFAULT_REGION": "us-east-1"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    write_images(root, [*make_paths("a", "b c", ".hidden"), "a/50%#.png"])
    write_file(root / "labels.csv", "file,label\n50%#.png,x\nb c/1.png,y\n")
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    try:
        options = f"?scheme=http&endpoint_override=127.0.0.1:{server.get_host_and_port()[1]}&allow_bucket_creation=true"
        bucket, _ = fs.FileSystem.from_uri(f"s3://bucket{options}")
        bucket.create_dir("bucket")
        for path in root.rglob("*.*"):
            if path.is_file():
                with bucket.open_output_stream(f"bucket/data/{path.relative_to(root)}") as upload:
                    upload.write(path.read_bytes())
        for name in ("", "labels.csv"):
            remote, local = load_dataset(f"s3://bucket/data/{name}{options}"), load_dataset(root / name)
            assert (remote.paths, get_shard_keys(remote), remote.report) == (
                local.paths,
                get_shard_keys(local),
                local.report,
            )
        executor.computed_keys.clear()
        load_dataset(f"s3://bucket/data/{options}")
        assert executor.computed_keys == []
    finally:
        server.stop()


def test_symlink_loop_is_an_invalid_file_or_is_ignored(root, load_dataset):
    write_images(root, make_paths("a", "b"))
    for name, target in {"self.png": "self.png", "first": "second", "second": "first", "parent": ".."}.items():
        (root / "a" / name).symlink_to(target)
    with pytest.raises(InputError, match=r"1 file.*\n  a/self\.png: it cannot be read \(.*symbolic links"):
        load_dataset(root)
    assert len(load_dataset(root, skip_bad=True)) == 4
