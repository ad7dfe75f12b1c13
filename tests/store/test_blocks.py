from edgekit.store import Store, Writer, blocks


def test_closing_packs_the_blocks_that_filled_while_others_waited(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_RECORDS", 8)
    monkeypatch.setattr(Writer, "_work", lambda self: None)  # the test takes the thread's turns
    with Writer(tmp_path) as writer:
        writer.style_model("paper")
        watch = writer.watch_file("film.mp4", key="film")
        for number in range(80):
            watch.add("caption", number, end_s=number + 1, code=bytes(48))
            if number == 40:
                writer.flush()
                assert writer.step()
        watch.finish(complete=True)
    with Store(tmp_path) as store:
        assert store.value("SELECT count(*) FROM code_blocks") == 10
