"""The calls under way on this replica: each one's caller and ref, and whether it is cancelled."""

import base64
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pyarrow import flight

from corrie import errors
from corrie.catalog.model import MAIN
from corrie.connections.checkout import Checkout
from corrie.connections.connection import DirectConnection
from corrie_services.authentication import Authenticator

# Each open result holds a thread, and its unread rows on disk.
_RESULTS_PER_CALLER = 16
_STATUSES = {
    errors.AuthenticationError: flight.FlightUnauthenticatedError,
    errors.AccessDeniedError: flight.FlightUnauthorizedError,
    errors.CancelledError: flight.FlightCancelledError,
    errors.UnavailableError: flight.FlightUnavailableError,
}
_log = logging.getLogger("corrie")

Headers = dict[str, list[str]]


@contextmanager
def statuses() -> Iterator[None]:
    """Errors as Flight's own. pyarrow sends any other with its traceback, as it does all those
    of GetSchema.
    """
    try:
        yield
    except errors.CorrieError as error:
        if error.status >= 500:
            _log.error("Flight SQL: %s", error)
        kinds = (status for kind, status in _STATUSES.items() if isinstance(error, kind))
        message = str(error).encode(errors="backslashreplace").decode().removesuffix(".")
        # gRPC drops a status past 8 KiB, in which a character may take 12 bytes.
        raise next(kinds, flight.FlightServerError)(message[:600]) from None
    except flight.FlightError:
        raise
    except Exception:
        _log.exception("Flight SQL")
        raise flight.FlightInternalError("The server failed. Its log has the cause.") from None


class Call(flight.ServerMiddleware):
    """One call, from its headers to its last byte."""

    def __init__(self, calls: "Calls", checkout: Checkout, reply_headers: Headers) -> None:
        self.checkout, self.subject = checkout, checkout.connection.principal.subject
        self.result_id: bytes | None = None
        self.context: flight.ServerCallContext | None = None
        self._calls, self._reply_headers = calls, reply_headers
        self._is_over, self._lock = False, threading.Lock()
        checkout.connection.is_cancelled = self._is_cancelled

    def cancel(self) -> None:
        with self._lock:
            self._is_over = True

    def sending_headers(self) -> Headers:
        return self._reply_headers

    def call_completed(self, exception: Exception | None) -> None:
        self.cancel()
        self._calls.forget(self)

    def _is_cancelled(self) -> bool:
        # Other threads ask too, and the context is freed once the call is over.
        with self._lock:
            return self._is_over or bool(self.context and self.context.is_cancelled())


class Calls(flight.ServerMiddlewareFactory):
    """Lets no call start without a valid token, and can cancel those that have started."""

    def __init__(self, lake: DirectConnection) -> None:
        self._lake, self._authenticator = lake, Authenticator(lake)
        self._open: set[Call] = set()
        self._lock = threading.Lock()

    @statuses()
    def start_call(self, info: flight.CallInfo, headers: Headers) -> Call:
        sent = headers.get("authorization", [""])[-1]
        bearer = _as_bearer(sent)
        caller = self._lake.acting_as(self._authenticator.admit(bearer))
        checkout = Checkout(caller, headers.get("corrie-ref", [MAIN])[-1])
        call = Call(self, checkout, {} if bearer == sent else {"authorization": [bearer]})
        with self._lock:
            self._open.add(call)
        return call

    def open_result(self, call: Call, id: bytes) -> None:
        with self._lock:
            if len(self._results_of(call.subject)) >= _RESULTS_PER_CALLER:
                raise errors.BusyError(
                    f"You have {_RESULTS_PER_CALLER} results open. Read or close one first."
                )
            call.result_id = id

    def cancel_result(self, subject: str, id: bytes) -> bool:
        """False unless this caller is being sent that result, by this replica."""
        with self._lock:
            found = [call for call in self._results_of(subject) if call.result_id == id]
        for call in found:
            call.cancel()
        return bool(found)

    def cancel_all(self) -> None:
        with self._lock:
            for call in self._open:
                call.cancel()

    def forget(self, call: Call) -> None:
        with self._lock:
            self._open.discard(call)

    def _results_of(self, subject: str) -> list[Call]:
        return [c for c in self._open if c.subject == subject and c.result_id is not None]


class Handshake(flight.ServerAuthHandler):
    """Only makes the handshake exist. Its headers are checked like those of any call."""

    def authenticate(self, outgoing: object, incoming: object) -> None:
        pass

    def is_valid(self, token: bytes) -> bytes:
        return b""


def _as_bearer(authorization: str) -> str:
    """A tool that asks for a user and a password is given any user, and the token as password."""
    scheme, _, encoded = authorization.partition(" ")
    if scheme.lower() != "basic":
        return authorization
    try:
        credentials = base64.b64decode(f"{encoded}==")  # Go's client leaves the padding out.
        return f"Bearer {credentials.rpartition(b':')[2].decode('ascii').strip()}"
    except ValueError:
        raise errors.AuthenticationError("Give your token as the password.") from None
