import dataclasses
import inspect
import re

import pytest

import base_models

CLASSES = [thing for name in base_models.__all__ if inspect.isclass(thing := getattr(base_models, name))]


@pytest.mark.parametrize("public", CLASSES, ids=lambda public: public.__name__)
def test_help_explains_every_setting_and_method(public):
    arguments = inspect.getdoc(public).partition("\nArgs:\n")[2].partition("\n\n")[0]
    explained = ", ".join(re.findall(r"^    (\w[\w, ]*): \S", arguments, re.MULTILINE)).split(", ")
    settings = getattr(public, "_fields", None) or [field.name for field in dataclasses.fields(public)]
    assert sorted(explained) == sorted(settings)
    for name, member in vars(public).items():
        if not name.startswith("_") and (inspect.isroutine(member) or isinstance(member, property)):
            assert inspect.getdoc(getattr(public, name)), name
