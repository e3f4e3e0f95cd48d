import pytest

from symbolize_app.util import files


@pytest.mark.parametrize("writing", [files.replacing, files.scratch_folder])
def test_an_error_names_the_path_that_was_asked_for(tmp_path, writing):
    path = tmp_path / "missing" / "out"
    with pytest.raises(FileNotFoundError) as raised, writing(path):
        pass
    assert raised.value.filename == str(path)
