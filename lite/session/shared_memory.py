"""A model's weights in named shared memory, for several processes.

A name is a folder in the system's shared memory. It holds the model as a .lite file whose weights are written
in place, a version that counts those writes, their journal, a file for each packed form, and the locks.
"""

import contextlib
import fcntl
import hashlib
import mmap
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from lite.compiler import CompiledGraph
from lite.errors import InputError, ResourceError, StateError
from lite.format import Model
from lite.format.writer import write_model
from lite.graph import Array, Graph, Role
from lite.graph.program import ALIGNMENT, encode
from lite.session import shared_journal
from lite.session.packing import Pack, Packed, Store
from lite.session.sources import ModelSource, open_model
from lite.session.weights import checked_arrays, named_weights, replace_weights
from lite.version import __version__

_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,99}", re.ASCII)
_MODEL, _VERSION = "model.lite", "version"
_LOCKS = ("writer", "turn", "readers", "journal")


class SharedWeights:
    """Opens the weights that have this name. If there are none yet, it makes them from `model`.

    Sessions take it in place of a model. The memory lasts until `unlink`, or until the system restarts.
    """

    def __init__(self, name: str, model: ModelSource | None = None) -> None:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InputError(
                f"A name has up to 100 letters, digits, dots, dashes and underscores, not {name!r}."
            )
        self.name = name
        root = "/dev/shm" if os.path.isdir("/dev/shm") else tempfile.gettempdir()
        self._path = os.path.join(root, f"lite-{os.getuid()}-{name}")
        given = None if model is None else open_model(model)
        if given is not None and not os.path.lexists(self._path):
            _create(self._path, given)
        self.folder = Folder(self._path, name)
        self._version, self._is_copying = np.frombuffer(self.folder.map(_VERSION), np.int64).reshape(2, 1)
        mapping = self.folder.map(_MODEL)
        self._memory, self.model = np.frombuffer(mapping, np.uint8), Model.from_mapping(mapping)
        self.model.is_live = True
        if given is not None and _outline(given.graph) != _outline(self.model.graph):
            raise InputError(
                f"The shared weights {name!r} belong to another model. Use another name, or `unlink` those."
            )

    @property
    def version(self) -> int:
        """How many times the weights have been changed."""
        return int(self._version[0])

    def get_weights(self) -> dict[str, Array]:
        with (locks := Locks(self.folder)).reading():
            self.finish_update(locks)
            return {name: array.copy() for name, array in self.model.weights.items()}

    def update_weights(self, weights: Mapping[str, Any]) -> None:
        """Replaces weights for every session, between its runs. Shapes cannot change."""
        known = {
            name: w for name, w in named_weights(self.model.graph).items() if w.role is not Role.CONSTANT
        }
        arrays, locks = checked_arrays(weights, known, "weight"), Locks(self.folder)
        with locks.as_writer():
            self.publish(arrays, locks)

    def unlink(self) -> None:
        """Frees the name now, and the memory once no session uses it."""
        with contextlib.suppress(FileNotFoundError):  # another process may be first
            if self.folder.is_at(self._path):
                doomed = f"{self._path}~{os.urandom(6).hex()}"
                os.rename(self._path, doomed)
                shutil.rmtree(doomed)

    def publish(self, arrays: Mapping[str, Array], locks: "Locks") -> None:
        """For the holder of the writer's lock."""
        self.finish_update(locks)
        weights, origin = self.model.weights, self._memory.ctypes.data
        placed = {weights[name].ctypes.data - origin: x for name, x in arrays.items() if x.size}
        try:
            shared_journal.record(locks.journal, placed)
            with locks.writing():
                self._version += 1  # first, so that a writer's death leaves no packed form looking current
                self._is_copying[0] = True
                _copy_in(self._memory, placed)
                self._is_copying[0] = False
        except OSError as error:
            raise _no_room(error) from None
        finally:
            if not self._is_copying[0]:
                locks.journal.truncate(0)

    def finish_update(self, locks: "Locks") -> None:
        """That of a writer who died while copying. It is for a reader or the writer, before they read."""
        if self._is_copying[0]:
            with _locked(locks.journal, fcntl.LOCK_EX):
                if self._is_copying[0]:
                    shared_journal.replay(locks.journal, self._memory)
                    self._is_copying[0] = False

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return SharedWeights, (self.name,)

    def __repr__(self) -> str:
        return f"SharedWeights({self.name!r})"


def _copy_in(memory: Array, placed: Mapping[int, Array]) -> None:
    for start, array in placed.items():
        np.ndarray(array.shape, array.dtype, memory, start)[...] = array


def _create(path: str, model: Model) -> None:
    """Of several that do this at once, one wins."""
    # Names that share an array would share their bytes in the file, and could not change apart.
    graph = replace_weights(model.graph, model.weights)
    draft = tempfile.mkdtemp(prefix=os.path.basename(path) + "~", dir=os.path.dirname(path))
    try:
        with open(os.path.join(draft, _MODEL), "wb") as file:
            write_model(file, graph, model.metadata, None)
        for name in (_VERSION, *_LOCKS):
            with open(os.path.join(draft, name), "wb") as file:
                file.write(bytes(16))
        os.rename(draft, path)
    except OSError as error:
        if not os.path.isdir(path):
            raise _no_room(error) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        model.release_pages()


def _no_room(error: OSError) -> ResourceError:
    return ResourceError(f"The system's shared memory cannot take the weights: {error.strerror}. Enlarge it.")


def _outline(graph: Graph) -> object:
    return [node.op for node in graph.nodes], {name: w.type for name, w in named_weights(graph).items()}


class Folder:
    """Held open, so that a name that is unlinked and made anew is not taken for this one."""

    def __init__(self, path: str, name: str) -> None:
        self._name, self._descriptor = name, -1
        try:
            self._descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except FileNotFoundError:
            raise InputError(
                f"There are no shared weights named {name!r}. Give a model to make them."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot open {path!r}: {error.strerror}. Use another name.") from None
        if os.fstat(self._descriptor).st_uid != os.getuid():
            raise InputError(f"{path!r} belongs to another user. Use another name.")

    def __del__(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)

    def is_at(self, path: str) -> bool:
        return os.path.exists(path) and os.path.samestat(os.stat(path), os.fstat(self._descriptor))

    def open(self, name: str, flags: int = 0) -> Any:
        try:
            file = open(os.open(name, os.O_RDWR | flags, 0o600, dir_fd=self._descriptor), "r+b", buffering=0)  # noqa: SIM115
        except FileNotFoundError:
            raise StateError(f"The shared weights {self._name!r} were unlinked. Make them again.") from None
        _FILES.add(weakref.ref(file, _FILES.discard))
        return file

    def map(self, name: str) -> mmap.mmap:
        with self.open(name) as file:
            return mmap.mmap(file.fileno(), 0)


# Unlike a WeakSet, a plain set can be copied while other threads add to it.
_FILES: set[weakref.ref[Any]] = set()


def _close_inherited() -> None:
    """A forked child shares its parent's locks. It could free them, or keep them past the parent's death."""
    for reference in _FILES.copy():
        if file := reference():
            file.close()


os.register_at_fork(after_in_child=_close_inherited)


class Locks:
    """One thread's hold on the weights. The system frees a lock whose process dies.

    One writer works at a time, and shuts readers out only while it copies. All pass through `turn`, so that
    readers who overlap cannot keep it waiting.
    """

    def __init__(self, folder: Folder) -> None:
        self._files: list[Any] = []
        self._files += [folder.open(name) for name in _LOCKS]
        self.journal = self._files[-1]

    def __del__(self) -> None:
        for file in self._files:
            file.close()

    @property
    def are_inherited(self) -> bool:
        """A forked child needs its own."""
        return bool(self.journal.closed)

    def as_writer(self) -> contextlib.AbstractContextManager[None]:
        return _locked(self._files[0], fcntl.LOCK_EX)

    def reading(self) -> contextlib.AbstractContextManager[None]:
        return self._in_turn(fcntl.LOCK_SH)

    def writing(self) -> contextlib.AbstractContextManager[None]:
        return self._in_turn(fcntl.LOCK_EX)

    @contextlib.contextmanager
    def _in_turn(self, kind: int) -> Iterator[None]:
        _, turn, readers, _ = self._files
        with contextlib.ExitStack() as held:
            with _locked(turn, fcntl.LOCK_EX):
                held.enter_context(_locked(readers, kind))
            yield


@contextlib.contextmanager
def _locked(file: Any, kind: int) -> Iterator[None]:
    try:
        fcntl.flock(file, kind)
        yield
    finally:
        if not file.closed:
            fcntl.flock(file, fcntl.LOCK_UN)


class SharedStore(Store):
    def __init__(self, shared: SharedWeights) -> None:
        self._shared = shared

    def packed(self, model: Model, compiled: CompiledGraph, place: object) -> Packed:
        return _SharedPacked(self._shared, compiled) if compiled.packed_size else Packed(compiled)


class _SharedPacked(Packed):
    """A file that starts with the version that it was packed from, plus one. Who finds it stale repacks."""

    def __init__(self, shared: SharedWeights, compiled: CompiledGraph) -> None:
        super().__init__(compiled)
        self._shared = shared
        digest = hashlib.sha256(__version__.encode())
        for part in encode(compiled.prepare.steps).tobytes(), compiled.prepare.literals:
            digest.update(part)
        for weight in compiled.weights:
            assert weight.data is not None
            digest.update(repr((weight.name, weight.type)).encode())
            digest.update(b"" if weight.name and weight.role is not Role.CONSTANT else weight.data.tobytes())
        self._name = f"packed-{digest.hexdigest()[:32]}"
        self._whole: Array | None = None

    def refresh(self, pack: Pack) -> Array:
        """For a reader, or the writer: so the version stands still."""
        current = self._shared.version + 1
        if self._whole is None or self._whole[:8].view(np.int64)[0] != current:
            with self._shared.folder.open(self._name, os.O_CREAT) as file, _locked(file, fcntl.LOCK_EX):
                if self._whole is None:
                    with self._shared.folder.open(self._name) as unlocked:  # a mapping keeps its file's locks
                        self._whole = _mapped(unlocked, ALIGNMENT + self.size)
                stamp = self._whole[:8].view(np.int64)
                if stamp[0] != current:
                    pack(self._whole[ALIGNMENT:])
                    stamp[0] = current
        return self._whole[ALIGNMENT:]


def _mapped(file: Any, size: int) -> Array:
    try:
        os.ftruncate(file.fileno(), size)
        if hasattr(os, "posix_fallocate"):  # or a full file system would be a bus error, at the first write
            os.posix_fallocate(file.fileno(), 0, size)
        return np.frombuffer(mmap.mmap(file.fileno(), size), np.uint8)
    except OSError as error:
        raise _no_room(error) from None
