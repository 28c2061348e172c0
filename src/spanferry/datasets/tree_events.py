"""Events derived by rule from dependency trees: a verb, with its subject and its object."""

from collections import defaultdict
from collections.abc import Iterator

from spanferry import formats
from spanferry.core.errors import InputError
from spanferry.core.events import AGENT_ROLE, PATIENT_ROLE
from spanferry.core.records import Record
from spanferry.formats import ReadOptions
from spanferry.formats.dependency_trees import DependencyTree
from spanferry.formats.read_context import InvalidRecordError
from spanferry.io.input import PathLike

# The relations that all treebanks annotate consistently. Many lack obl:agent, so it is excluded.
_ROLES_BY_RELATION = {"nsubj": AGENT_ROLE, "obj": PATIENT_ROLE, "nsubj:pass": PATIENT_ROLE}


def read_tree_events(path: PathLike) -> Iterator[Record]:
    """Yield each CoNLL-U sentence, with an event for each verb that has a subject or object."""
    reader = formats.read(path, ReadOptions(format="conllu"))
    for record in reader:
        try:
            tree = DependencyTree.from_record(record)
        except InvalidRecordError as error:
            error_hint = "Pass a CoNLL-U file with dependency trees."
            raise InputError(
                f"{error} {error_hint}", reader.path, reader.line_number, code="invalid_tree"
            ) from None
        arguments_by_verb = defaultdict(list)
        for word_index, (head_index, relation) in enumerate(
            zip(tree.heads, tree.relations, strict=True)
        ):
            if (
                relation in _ROLES_BY_RELATION
                and head_index >= 0
                and tree.pos_tags[head_index] == "VERB"
            ):
                arguments_by_verb[head_index].append((_ROLES_BY_RELATION[relation], word_index))
        yield tree.build_event_record(sorted(arguments_by_verb.items()))
