"""Finding a prepared set on disk.

`tfds.builder`, `tfds.load` and `tfds.data_source` are avoided: given a name that they do not know,
they search the community catalogue, which is in the cloud.
"""

import contextlib
import io
import re
import sys
from pathlib import Path

import filelock
import tensorflow_datasets as tfds
from tensorflow_datasets.core import constants, read_only_builder, registered

from tcnjax.data.tfds.builders import BUILDERS

_NAME = re.compile(r"(?P<set>[a-zA-Z]\w*)(/(?P<config>[\w.+-]+))?(:(\d+|\*)(\.(\d+|\*)){2})?")
_PREPARE = 'prepare it with file_format="array_record"'


def open_prepared(name: str, data_dir: str | None) -> tfds.core.DatasetBuilder:
    """The set `NAME[/CONFIG][:VERSION]`. One of our own is prepared first if need be."""
    parts = _NAME.fullmatch(name)
    if parts is None:
        raise ValueError(f"tfds:{name} is not a data set's name: write tfds:NAME[/CONFIG][:1.2.3]")
    root = Path(data_dir or constants.get_default_data_dir()).expanduser()
    if parts["set"] in BUILDERS:
        _prepare(BUILDERS[parts["set"]], parts["config"], root)
    try:
        # TFDS prints a banner when it misses TensorFlow.
        with contextlib.redirect_stdout(io.StringIO()):
            builder = read_only_builder.builder_from_files(name, data_dir=str(root))
    except registered.DatasetNotFoundError as error:
        folder = root / parts["set"]
        found = sorted(str(f.parent.relative_to(folder)) for f in folder.rglob("features.json"))
        fix = f"name one of {', '.join(found)}" if found else f"{_PREPARE}, or set data.data_dir"
        raise FileNotFoundError(f"tfds:{name} is not prepared in {root}: {fix}") from error
    except ImportError as error:
        raise ValueError(
            f"TFDS cannot open tfds:{name} without {error.name or 'TensorFlow'}: "
            "prepare it with Tensor features in place of Audio or Video"
        ) from error
    if tfds.core.FileFormat.ARRAY_RECORD not in builder.info.available_file_formats():
        raise ValueError(
            f"tfds:{name} in {root} has no ArrayRecord files, and TFRecord gives no random "
            f"access: {_PREPARE} in another data.data_dir"
        )
    return builder


def _prepare(cls: type[tfds.core.DatasetBuilder], config: str | None, root: Path) -> None:
    # There is no default config, or the nottingham preset would quietly train on Bach.
    if config not in (configs := list(cls.builder_configs) or [None]):
        names = ", ".join(f"tfds:{cls.name}" + (f"/{c}" if c else "") for c in configs)
        cause = f"has no config {config}" if config else "needs a config"
        raise ValueError(f"{cls.name} {cause}: use one of {names}")
    builder = cls(data_dir=root, config=config)
    if builder.is_prepared():
        return
    root.mkdir(parents=True, exist_ok=True)
    # Processes start together, and standard output is for a command's results.
    with filelock.FileLock(root / f"{cls.name}.lock"), contextlib.redirect_stdout(sys.stderr):
        builder.download_and_prepare(
            file_format="array_record",
            download_config=tfds.download.DownloadConfig(try_download_gcs=False),
        )
