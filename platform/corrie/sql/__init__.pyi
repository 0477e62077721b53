from .database import literal as literal
from .engine import Engine as Engine
from .queries import describe as describe
from .queries import evaluate as evaluate
from .queries import query as query
from .syntax import Expression as Expression
from .syntax import check_expression as check_expression
from .syntax import check_query as check_query
