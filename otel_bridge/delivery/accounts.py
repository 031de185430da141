"""The outbox notes each account that it has seen, and with that the ledger which says what the account has had.

Every account has a queue of its own, so that no span is sent with another account's key. But a ledger must outlast
what users do with keys, or a history would be sent twice. So an account keeps the ledger that it is given at first:

- The default account has the ledger that the first release kept for the URL.
- A key in a flag or a variable has the ledger of the account whose key it replaces.
- A project or a named account shares the ledger of an account that has had the same key. If it has the first key
  for its URL, or none, it has the default account's. Otherwise it is a new account, with a new ledger.
"""

from sqlite3 import Connection

from otel_bridge.delivery.balance import ADDED, add_to_tally
from otel_bridge.delivery.database import update_batches
from otel_bridge.settings.endpoint import Account, address_of, destination_name

# The first release neither makes this table nor minds it, so the outbox's format is still the same.
_CREATE = """CREATE TABLE IF NOT EXISTS accounts (
    destination TEXT, key TEXT, address TEXT NOT NULL, ledger TEXT NOT NULL, PRIMARY KEY (destination, key)
)"""


def ledger_name(db: Connection, destination: str, account: Account) -> str:
    """Note an account, and return the name of its ledger. This needs a transaction that may write."""
    db.execute(_CREATE)
    address = address_of(destination)
    rows = db.execute("SELECT destination, key, ledger FROM accounts WHERE address = ?", (address,)).fetchall()
    if not rows and destination != address and account.default_key is None:
        _inherit_released_spans(db, destination)

    if account.replaces is not None:
        ledger = ledger_name(db, destination_name(address, account.replaces), account.replaces)
    else:
        ledger = next((ledger for name, _, ledger in rows if name == destination), "")
    if not ledger:
        ledger = _first_ledger(destination, account, {key: ledger for _, key, ledger in rows if key})
    db.execute("INSERT OR IGNORE INTO accounts VALUES (?, ?, ?, ?)", (destination, account.key, address, ledger))
    return ledger


def _first_ledger(destination: str, account: Account, ledgers_by_key: dict[str, str]) -> str:
    address = address_of(destination)
    if destination == address or account.key == account.default_key:
        return address
    if account.key in ledgers_by_key:
        return ledgers_by_key[account.key]
    is_first_key = not ledgers_by_key and not account.default_key
    return address if is_first_key or not account.key else destination


def _inherit_released_spans(db: Connection, destination: str) -> None:
    """Give what the first release left for a URL to the first account there. config.toml has no key to send it with."""
    address = address_of(destination)
    (spans,) = db.execute("SELECT sum(spans) FROM batches WHERE destination = ?", (address,)).fetchone()
    if spans:
        update_batches(db, "destination = :new", "destination = :old", {"new": destination, "old": address})
        add_to_tally(db, address, ADDED, -spans)
        add_to_tally(db, destination, ADDED, spans)
