from augray.recipes import create_recipe


def test_embedding_identity_ignores_the_settings_of_the_head():
    default, other_head = create_recipe("probe"), create_recipe("probe", balanced=True)
    assert default.get_identity() != other_head.get_identity()
    assert default.get_embedding_identity() == other_head.get_embedding_identity()
    assert default.get_embedding_identity() != create_recipe("probe", depths=(4,)).get_embedding_identity()
