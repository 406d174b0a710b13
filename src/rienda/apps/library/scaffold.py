"""The files of a new library."""

from importlib.resources import files

from rienda.apps.library.catalogue import Catalogue
from rienda.apps.library.library import CARDS, CATALOGUE, INBOX, REGISTER, TAXONOMY, Library
from rienda.apps.library.words import Language, Words

_TAXONOMY = Words(
    "# Taxonomía\n\nIdioma: español\n\nEstos son los únicos temas que puede llevar una ficha. Escribe uno por línea, "
    "tras un guion, con dos puntos y una descripción si quieres. O aprueba los que se te propongan.\n\n",
    "# Taxonomy\n\nLanguage: English\n\nThese are the only topics that a card may have. Write one a line, after a "
    "hyphen, with a colon and a description if you like. You can also approve those that are proposed to you.\n\n",
)
_REGISTER = Words("# Registro\n\n", "# Register\n\n")
_POLICY = Words(
    "# Un agente de rienda puede leer la biblioteca y, con tu permiso, corregir una ficha; nunca un original.\n"
    "# Lo demás lo escribe `rienda library`.",
    "# An agent of rienda may read the library and, with your leave, correct a card; never an original.\n"
    "# `rienda library` writes the rest.",
)


def init(library: Library, language: Language) -> list[str]:
    """Makes what is missing, and returns its names. What is there stays, so it also fits out a library made by hand."""
    texts = files(__package__) / "texts"
    contents = {
        TAXONOMY: _TAXONOMY.of(language).encode(),
        CATALOGUE: Catalogue("").encode(),
        REGISTER: _REGISTER.of(language).encode(),
        "AGENTS.md": (texts / f"AGENTS.{language}.md").read_bytes(),
        "CLAUDE.md": b"@AGENTS.md\n",
        "harness.toml": (texts / "harness.toml").read_text("utf-8").format(heading=_POLICY.of(language)).encode(),
    }
    with library.files.locked():
        made = [name for name in (INBOX, CARDS, *contents) if not library.files.stat(name)]
        for name in made:
            if name in contents:
                library.files.write(name, contents[name])
            else:
                library.files.make_folder(name)
    return made
