"""States as releases saved them. Every later release must resume them to the same samples."""

import pytest

from released import runs

pytestmark = pytest.mark.filterwarnings("ignore:(.*per sample|skipped):filmstrip.FilmstripWarning")

PINS = runs.pins()


@pytest.mark.parametrize(("release", "name"), PINS)
def test_a_saved_state_resumes_to_the_same_order_and_draws(release, name, tmp_path):
    pins = PINS[release, name]
    (inside, rest), (at_the_end, following) = pins["inside"], pins["at the end"]
    loader = runs.make_loader(name, tmp_path)
    loader.load_state_dict(inside)
    assert runs.numbers_in(list(loader)) == pytest.approx(rest, abs=1e-3)

    resumed = runs.make_loader(name, tmp_path)
    for state in (at_the_end, loader.state_dict()):
        resumed.load_state_dict(state)
        assert runs.numbers_in(next(iter(resumed))) == pytest.approx(following, abs=1e-3)
