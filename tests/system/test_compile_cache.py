from baselines_bnn.system import compile_cache


def compile_in(tmp_path, name, shared, new=None):
    """What a process finds in its private folder; then it writes `new` there, as TensorFlow would."""
    private = tmp_path / name
    private.mkdir()
    with compile_cache.Cache(shared, private).compiling(take_turns=True):
        found = {path.name: path.read_bytes() for path in private.iterdir()}
        for entry, content in (new or {}).items():
            (private / entry).write_bytes(content)
    return found


def test_entries_reach_later_processes_unless_they_are_damaged(tmp_path):
    shared = tmp_path / "shared"
    compile_in(tmp_path, "first", shared, {"a.pb": b"one", "b.pb": b"two"})
    next(shared.glob("b.pb.*")).write_bytes(b"tw")
    assert compile_in(tmp_path, "second", shared, {"b.pb": b"two"}) == {"a.pb": b"one"}
    assert compile_in(tmp_path, "third", shared) == {"a.pb": b"one", "b.pb": b"two"}


def test_a_folder_that_cannot_be_written_stops_nothing(tmp_path):
    (tmp_path / "file").touch()
    assert compile_in(tmp_path, "only", tmp_path / "file" / "shared", {"a.pb": b"one"}) == {}


def test_the_folder_stays_within_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr(compile_cache, "_MOST_BYTES", 7)
    compile_in(tmp_path, "first", tmp_path / "shared", {f"{index}.pb": b"abc" for index in range(5)})
    assert len(compile_in(tmp_path, "second", tmp_path / "shared")) == 2
