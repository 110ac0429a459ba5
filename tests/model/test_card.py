def test_card_states_the_score_and_escapes_class_names(saved_model):
    card = (saved_model.directory / "README.md").read_text()
    assert "**accuracy: 0.8750** (interval 0.8000 to 0.9000)\n\nBy five folds." in card
    assert r"- \<b\>a\|b\</b\>" in card
