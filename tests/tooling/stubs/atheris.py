"""The part of the atheris API that fuzz.py calls. Runs each seed, and one mutation of it."""

from contextlib import nullcontext
from pathlib import Path

_configuration = {}


def instrument_imports(include):
    return nullcontext()


def Mutate(data, max_size):
    return data[:-1]


def Setup(arguments, test_input, custom_mutator):
    _configuration.update(corpus=Path(arguments[1]), test_input=test_input, mutate=custom_mutator)


def Fuzz():
    paths = sorted(_configuration["corpus"].iterdir())
    for seed, path in enumerate(paths):
        data = path.read_bytes()
        _configuration["test_input"](data)
        _configuration["test_input"](_configuration["mutate"](data, 8192, seed))
    print(len(paths))
