"""The command line: thin commands over the SDK. Each is imported only when it runs, so help is quick."""

import gc
import sys
import warnings
from typing import TYPE_CHECKING, Any

from attractor.cli import kinds
from attractor.cli.text_encoding import accept_any_text
from attractor.errors import AttractorError, DataWarning, InvalidInput

if TYPE_CHECKING:
    from cyclopts import App

_COMMANDS = {
    "Start here": {
        "demo": ("demo:demo", "Store digits, hide half of each, and recall them."),
        "lecture": ("lecture:lecture", "Run the whole lecture, and write it as one page."),
        "serve": ("service:serve", "Run the service on this machine until interrupted."),
    },
    "Experiments": {
        "run": ("jobs:run", "Run a spec from a JSON, YAML or TOML file."),
        "recall": ("kinds:recall", "Store patterns, damage them and recall them."),
        "classify": ("kinds:classify", "Train a classifier, then test it once."),
        "represent": ("kinds:represent", "Learn to encode data, and measure what is lost."),
        "capacity": ("kinds:capacity", "Measure how many patterns a memory holds."),
        "bound": ("kinds:bound", "Compute a theoretical bound, or one for a saved model."),
        "apply": ("kinds:apply", "Use a saved model on new data."),
        "sweep": ("kinds:sweep", "Run one job for each combination of values."),
    },
    "Records": {
        "jobs": ("jobs:jobs", "List jobs."),
        "show": ("jobs:show", "Show a job, and save its files."),
        "cancel": ("jobs:cancel", "Cancel jobs."),
        "delete": ("jobs:delete", "Delete finished jobs and their files."),
        "compare": ("compare:compare", "Compare jobs side by side."),
        "data": ("data:app", "Add, list and delete data sets."),
        "models": ("models:app", "Use, list, save and delete saved models."),
    },
    "People": {
        "users": ("users:app", "Add and remove users, and see what they use."),
        "me": ("users:me", "Show who you are, and what is left of your quotas."),
        "tokens": ("users:tokens", "Make, list and revoke your own tokens."),
        "share": ("users:share", "Share a job, data set or model with every user."),
    },
    "Storage": {
        "backup": ("storage:backup", "Write every job, data set and model to one file."),
        "restore": ("storage:restore", "Restore what a backup holds."),
        "prune": ("storage:prune", "Show what takes the space, and free some if asked."),
    },
    "Deployment": {
        "api": ("service:api", "Run the API alone, against ATTRACTOR_REDIS_URL."),
        "worker": ("service:worker", "Run workers alone, against ATTRACTOR_REDIS_URL."),
        "workers": ("service:workers", "List the live workers."),
        "doctor": ("doctor:doctor", "Check this machine, the stores and the service."),
        "plugins": ("plugins:plugins", "List the plug-ins, and why any did not load."),
        "token": ("service:token", "Print the administrator's token."),
    },
}


def build() -> "App":
    from cyclopts import App, Group, Parameter

    app = App(
        name="attractor",
        help="A lab for memory networks.",
        help_format="plaintext",
        help_epilogue="Exit codes: 0 done, 1 the job failed or was cancelled, 2 bad input, 3 no service.",
        default_parameter=Parameter(negative=()),
        suppress_keyboard_interrupt=False,
    )
    kind_options: dict[str, Any] = {
        "help_flags": [],
        "version_flags": [],
        "default_parameter": Parameter(allow_leading_hyphen=True),
    }
    for title, commands in _COMMANDS.items():
        group = Group.create_ordered(title)
        for order, (name, (target, summary)) in enumerate(commands.items()):
            own_help = kind_options if name in kinds.COMMANDS else {}
            app.command(
                f"{__name__}.{target}", name=name, help=summary, group=group, sort_key=order, **own_help
            )
    group_of_flags = Group.create_ordered("Flags")
    for flag in ("--help", "--version"):
        app[flag].group = group_of_flags
    return app


def _run(words: list[str]) -> None:
    """The commands of the job kinds read their own flags, so they need not wait for the parser to load."""
    if words and words[0] in kinds.COMMANDS:
        kinds.COMMANDS[words[0]](*words[1:])
        return
    from cyclopts import CycloptsError

    try:
        build()(words, exit_on_error=False, print_error=False, result_action="return_none")
    except CycloptsError as error:
        raise InvalidInput(str(error)) from None


def _exit_code(error: Exception) -> int:
    """3 means that the service could not be reached, started or used."""
    from attractor.client.job import JobFailed

    if isinstance(error, JobFailed):
        return 1
    return 2 if isinstance(error, InvalidInput | OSError) else 3


def main() -> None:
    accept_any_text()
    # The HTTP library imports trio wherever it is installed. That is slow, and only async calls need it.
    sys.modules.setdefault("trio", None)  # type: ignore[arg-type]
    warnings.simplefilter("ignore", DataWarning)  # The commands print them in their own way.
    try:
        _run(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        sys.exit(141)
    except (AttractorError, OSError) as error:
        from attractor.cli.show import print_error

        print_error(error)
        sys.exit(_exit_code(error))
    finally:
        gc.freeze()  # Or the exit would spend a tenth of the command's time collecting its libraries.
