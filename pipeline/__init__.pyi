from .commands.export import export as export
from .commands.extract import extract as extract
from .commands.extract import fetch_weights as fetch_weights
from .commands.extract_sequences import extract_sequences as extract_sequences
from .commands.inspect import inspect as inspect
from .store.store import Store as Store
from .system.errors import MsfError as MsfError
