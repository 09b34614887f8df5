import pytest

import blend.api.nightly  # noqa: F401  With it come all components.
from base_models import ItemKNN
from base_models.core import BlendError, component, flatten, restore
from blend.stackers import Combined


def test_the_settings_of_every_built_in_class_are_known_before_it_is_declared():
    for cls in component._built_in.values():
        assert component._annotated(cls) == set(cls.setting_names()), cls


def test_a_restored_component_has_the_same_settings():
    stacker = Combined(judged_rows=7)
    restored = restore(flatten(stacker))
    assert repr(restored) == repr(restored.unfitted()) == repr(stacker)
    assert repr(restored).startswith("Combined(name=None, random_state=0, stackers=[Linear(")


def test_saved_settings_that_are_not_a_full_set_get_defaults_and_checks():
    assert len(Combined.as_saved({"judged_rows": 7}).stackers) == 3
    with pytest.raises(BlendError, match="n_neighbours"):
        ItemKNN.as_saved(ItemKNN().settings() | {"n_neighbours": 3})
