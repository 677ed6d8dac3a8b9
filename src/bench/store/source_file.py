"""Where a batch's experiment file is now. A batch belongs to the project whose `results` folder holds it."""

import os
from pathlib import Path

from bench.experiment.moved_projects import Move
from bench.store.records import Header, Home


def project_of(folder: Path) -> Path:
    return folder.absolute().parent.parent


def is_same_file(first: Path | str, second: Path | str) -> bool:
    """Compare two experiment files, through links to their folders. A link to the file itself is another experiment."""
    return _through_links(Path(first)) == _through_links(Path(second))


def home_of(folder: Path, source: Path) -> Home:
    project = project_of(folder)
    if source.is_relative_to(project):
        file = os.path.relpath(source, project)
    else:
        file = os.path.relpath(_through_links(source), project.resolve())
    return Home(project=str(project), file=file, inode=folder.stat().st_ino)


def is_at_home(folder: Path, header: Header) -> bool:
    """Whether this very folder was run here. Whoever sends a batch can't know the inode that its copy will get."""
    home = header.home
    return home is not None and home.inode == folder.stat().st_ino and _holds(Path(home.project), folder)


def move_of(folder: Path, header: Header) -> Move | None:
    """Find how the project has moved since the batch was last run, if it has."""
    source = Path(header.source)
    project = project_of(folder)
    if header.home is None:
        old_project = _guess_project(folder, source)
        if old_project is None:
            return None
        return Move(source, project / source.relative_to(old_project), old_project, project)
    old_project = Path(header.home.project)
    if _holds(old_project, folder) and (source.exists() or not (project / header.home.file).exists()):
        return None
    file = Path(os.path.normpath(project / header.home.file))
    if not file.is_relative_to(project) and not file.exists():  # it lay outside the project, and stayed behind
        file = source
    return Move(source, file, old_project, project)


def _guess_project(folder: Path, source: Path) -> Path | None:
    """Guess the project of a batch whose header has no `home`. Return None if it is this project."""
    project = project_of(folder)
    for parent in source.parents:
        original = parent / "results" / folder.name
        if original.is_dir():
            return None if original.samefile(folder) else parent
    if source.exists() or source.is_relative_to(project):
        return None
    for parent in reversed(source.parents):
        if (project / source.relative_to(parent)).is_file():
            return parent
    return None


def _holds(project: Path, folder: Path) -> bool:
    return os.path.realpath(project / folder.parent.name / folder.name) == os.path.realpath(folder)


def _through_links(file: Path) -> Path:
    return Path(os.path.realpath(file.parent), file.name)
