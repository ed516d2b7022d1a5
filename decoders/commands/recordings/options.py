"""Options that mean nothing for recordings."""

from msf.pipeline.system.errors import UsageError


def refuse_clip_options(**options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise UsageError(f"--{name} is for sliding a run of clips; this run labels every moment by itself.")
