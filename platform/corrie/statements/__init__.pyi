from .results import Executed as Executed
from .results import report as report
from .script import execute as execute
from .script import is_query as is_query
from .script import parameters_of as parameters_of
from .script import renames as renames
