"""Conversion between torch attribute names and safetensors keys, which are a stored format."""

from collections.abc import Mapping

type KeyMap = Mapping[str, str]  # attribute name -> component of a dot-separated stored key


def convert_to_stored_keys[Array](
    weights: Mapping[str, Array], key_map: KeyMap
) -> dict[str, Array]:
    """Return `weights` with each key component that `key_map` lists replaced by its stored name."""
    return {
        ".".join(key_map.get(component, component) for component in key.split(".")): values
        for key, values in weights.items()
    }


def convert_from_stored_keys[Array](
    weights: Mapping[str, Array], key_map: KeyMap
) -> dict[str, Array]:
    """Invert `convert_to_stored_keys`."""
    inverse_map = {stored_name: attribute for attribute, stored_name in key_map.items()}
    return convert_to_stored_keys(weights, inverse_map)
