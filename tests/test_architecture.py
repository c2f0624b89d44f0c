from pathlib import Path

import data_modules


def test_data_modules_knows_nothing_of_hypbrena():
    for path in Path(data_modules.__file__).parent.rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        assert "from hypbrena" not in text, path
        assert "import hypbrena" not in text, path
