"""Output directories, in which a run replaces or removes only unchanged files that it wrote.

A hidden manifest in the directory lists the relative name and SHA-256 of each such file.
"""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from spanferry.core.errors import OutputError
from spanferry.io.input import STDIO_PATH, PathLike
from spanferry.io.output import (
    check_output,
    convert_write_errors,
    is_write_protected,
    open_atomic_output,
)
from spanferry.io.temporary import create_temporary_path, remove_abandoned_paths

MANIFEST_NAME = ".spanferry-manifest"
# A placeholder hash that matches any content, used while `claim_files` lets a block write the file.
_PENDING_HASH = "pending"
# Generated files that users are expected to edit.
EDITABLE_FILE_NAMES = ("README.md", "annotation.conf")
_MAX_LISTED_CONFLICTS = 8

type HashesByFileName = dict[str, list[str]]  # relative file name -> accepted hashes


class _OutputManifest(msgspec.Struct):
    version: int = 1
    # Keyed by output type, because several outputs can share a directory.
    outputs: dict[str, HashesByFileName] = {}


class OutputDirectory:
    """One output in a directory that may also hold the user's files.

    Args:
        output_type: the output's key in the manifest, such as "dataset".
        pattern: matches the relative names that belong to an output of this type. A user's file
            with such a name is a conflict even if this run does not write it, because readers
            would treat it as part of the output.
        inputs: the paths that the command reads. None of them is replaced or removed.
    """

    def __init__(
        self, path: PathLike, output_type: str, pattern: str = "", inputs: Iterable[PathLike] = ()
    ) -> None:
        self.path, self._original_path = Path(path), path
        self._output_type, self._pattern = output_type, re.compile(pattern)
        self._input_paths = [Path(name) for name in inputs if str(name) != STDIO_PATH]
        self.notes: list[str] = []  # one for each editable file that `stage_files` did not replace

    def matches_name(self, name: str) -> bool:
        """Return whether the relative file `name` belongs to an output of this type."""
        return bool(self._pattern.fullmatch(name))

    def has_manifest(self) -> bool:
        """Return whether the manifest lists any file of this output."""
        return bool(self._read_hashes())

    def check_conflicts(self, *, allow_edits: bool = False) -> None:
        """Raise OutputError if an input, or a top-level file of the user's, matches `pattern`.

        An edited file counts as the user's, unless `allow_edits` is True.
        """
        check_output(self._original_path, self._input_paths, is_directory=True)
        with convert_write_errors(self.path):
            root_directory = self.path.resolve()
            for name in (root_directory.name, MANIFEST_NAME):  # also when this run writes nothing
                remove_abandoned_paths(root_directory / name)
            for input_path in filter(Path.exists, self._input_paths):
                resolved_path = input_path.resolve()
                if resolved_path.is_relative_to(root_directory) and self.matches_name(
                    resolved_path.relative_to(root_directory).as_posix()
                ):
                    raise OutputError(
                        f"{input_path}: is an input, and its path is reserved for the output in "
                        f"{self.path}. Move it, or choose another directory.",
                        code="output_is_input",
                    )
            hashes = self._read_hashes()
            candidate_names = set(filter(self.matches_name, self._list_files()))
            candidate_names.difference_update(EDITABLE_FILE_NAMES, hashes if allow_edits else ())
            self._check_replaceable(candidate_names, hashes)

    def check_files(self, names: Iterable[str]) -> None:
        """Raise OutputError if one of the relative `names` exists and cannot be replaced."""
        with convert_write_errors(self.path):
            self._check_replaceable(names, self._read_hashes())

    @contextmanager
    def stage_files(self) -> Iterator[Path]:
        """Yield an empty staging directory. On success its files replace the previous output."""
        self.check_conflicts()
        target_directory = self.path.resolve()
        sibling_path = (
            target_directory / target_directory.name
            if target_directory.exists()
            else target_directory
        )
        with (
            convert_write_errors(self.path),
            create_temporary_path(sibling_path, is_directory=True) as staging_directory,
        ):
            yield staging_directory
            staged_hashes = {file.name: [hash_file(file)] for file in staging_directory.iterdir()}
            if target_directory.exists():
                self._commit_staged_files(staging_directory, staged_hashes)
            else:
                OutputDirectory(staging_directory, self._output_type).register_files(staged_hashes)
                staging_directory.rename(target_directory)

    @contextmanager
    def claim_files(self, names: Collection[str], obsolete: Collection[str] = ()) -> Iterator[None]:
        """Let the block write `names` itself, atomically. On success, remove `obsolete` files."""
        self.check_files({*names, *obsolete})
        self.register_files({name: [_PENDING_HASH] for name in names})
        try:
            yield
        except BaseException:
            with suppress(OutputError):  # a full disk must not hide the block's own error
                self._register_current_hashes(names)
            raise
        with convert_write_errors(self.path):
            for name in obsolete:
                (self.path / name).unlink(missing_ok=True)
        self._register_current_hashes([*names, *obsolete])

    def register_files(self, hashes: Mapping[str, list[str] | None]) -> None:
        """Update manifest entries. None deletes an entry; an empty list marks a file as edited."""
        if not hashes:
            return
        manifest = self._read_manifest()
        entries = {**manifest.outputs.get(self._output_type, {}), **hashes}
        manifest.outputs[self._output_type] = {
            name: accepted_hashes
            for name, accepted_hashes in entries.items()
            if accepted_hashes is not None
        }
        with open_atomic_output(self.path / MANIFEST_NAME) as stream:
            stream.write(msgspec.json.format(msgspec.json.encode(manifest, order="sorted")) + b"\n")

    def remove_if_unchanged(self) -> None:
        """Delete the directory, unless it holds anything but unchanged files of this output."""
        if not self.path.is_dir():
            return
        with convert_write_errors(self.path):
            hashes = self._read_hashes()
            names = [entry.name for entry in self.path.iterdir() if entry.name != MANIFEST_NAME]
            if all(self._is_unchanged(name, hashes) for name in names):
                for name in (*names, MANIFEST_NAME):
                    (self.path / name).unlink(missing_ok=True)
                self.path.rmdir()

    def _commit_staged_files(
        self, staging_directory: Path, staged_hashes: HashesByFileName
    ) -> None:
        previous_hashes = self._read_hashes()
        for name in filter(self._exists, staged_hashes.keys() & EDITABLE_FILE_NAMES):
            file = self.path / name
            if not self._is_unchanged(name, previous_hashes) or is_write_protected(file):
                if not file.is_file() or hash_file(file) not in staged_hashes[name]:
                    self.notes.append(
                        f"{file} is your own or edited file, so it was kept and may not describe "
                        "this output; delete it and rerun to generate it"
                    )
                del staged_hashes[name]
        existing_names = self._list_files()
        obsolete_names = {
            name for name in existing_names if name in previous_hashes or self.matches_name(name)
        }
        obsolete_names.difference_update(staged_hashes, EDITABLE_FILE_NAMES)
        self._check_replaceable({*staged_hashes, *obsolete_names}, previous_hashes)
        # Accept old and new hashes until every file is renamed, so a killed run can be repeated.
        self.register_files(
            {name: [*previous_hashes.get(name, ()), *staged_hashes[name]] for name in staged_hashes}
        )
        for name in sorted(staged_hashes):
            (staging_directory / name).replace(self.path / name)
        for name in obsolete_names:
            (self.path / name).unlink()
        self.register_files(
            dict.fromkeys(previous_hashes.keys() - set(EDITABLE_FILE_NAMES)) | staged_hashes
        )

    def _check_replaceable(self, names: Iterable[str], hashes: HashesByFileName) -> None:
        existing_names = sorted(filter(self._exists, names))
        for name in existing_names:
            check_output(self.path / name, self._input_paths)
        conflicts = [name for name in existing_names if not self._is_unchanged(name, hashes)]
        if not conflicts:
            return
        first_conflict, *other_conflicts = conflicts
        reason = (
            "was edited after spanferry wrote it"
            if first_conflict in hashes
            else "is not in the manifest of files that spanferry wrote"
        )
        message = (
            f"{self.path / first_conflict}: {reason}, and conflicts with this output. "
            "Move or delete it, or choose another directory."
        )
        if other_conflicts:
            omitted_count = len(other_conflicts) - _MAX_LISTED_CONFLICTS
            suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
            listed_names = ", ".join(other_conflicts[:_MAX_LISTED_CONFLICTS])
            message += f" Other conflicts: {listed_names}{suffix}."
        raise OutputError(message, code="output_conflict")

    def _is_unchanged(self, name: str, hashes: HashesByFileName) -> bool:
        file, accepted_hashes = self.path / name, hashes.get(name)
        if not accepted_hashes or not file.is_file(follow_symlinks=False):
            return False
        return _PENDING_HASH in accepted_hashes or hash_file(file) in accepted_hashes

    def _register_current_hashes(self, names: Iterable[str]) -> None:
        with convert_write_errors(self.path):
            paths_by_name = {name: self.path / name for name in names}
            self.register_files(
                {
                    name: [hash_file(file)] if file.is_file() else None
                    for name, file in paths_by_name.items()
                }
            )

    def _exists(self, name: str) -> bool:
        return (self.path / name).exists(follow_symlinks=False)

    def _list_files(self) -> list[str]:
        return [entry.name for entry in self.path.glob("[!.]*") if not entry.is_dir()]

    def _read_hashes(self) -> HashesByFileName:
        return self._read_manifest().outputs.get(self._output_type, {})

    def _read_manifest(self) -> _OutputManifest:
        """Return the manifest. A missing or corrupt one is empty, so all files are the user's."""
        try:
            return msgspec.json.decode(
                (self.path / MANIFEST_NAME).read_bytes(), type=_OutputManifest
            )
        except OSError, msgspec.DecodeError:
            return _OutputManifest()


def hash_file(path: Path) -> str:
    """Return the SHA-256 of a file's bytes, in hexadecimal."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
