import pytest
from hypothesis import settings

pytest.register_assert_rewrite("model_suite")
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
