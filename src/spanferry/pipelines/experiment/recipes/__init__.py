"""The bundled recipes. Importing this module loads no heavy dependency."""

from pathlib import Path

from spanferry.core.errors import InputError
from spanferry.io.input import PathLike

BUNDLED_RECIPE_DIRECTORY = Path(__file__).parent


def list_bundled_recipes() -> list[str]:
    """Return the sorted names of the bundled recipes."""
    return sorted(path.stem for path in BUNDLED_RECIPE_DIRECTORY.glob("*.toml"))


def locate_recipe(recipe: PathLike) -> Path:
    """Return the path of `recipe`, which is a file path or the name of a bundled recipe."""
    if Path(recipe).is_file():
        return Path(recipe)
    if str(recipe) in list_bundled_recipes():
        return BUNDLED_RECIPE_DIRECTORY / f"{recipe}.toml"
    raise InputError(
        f"is neither a file nor a bundled recipe ({', '.join(list_bundled_recipes())}).",
        recipe,
        code="file_not_found",
    )
