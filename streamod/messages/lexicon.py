"""The words that mean the same in every log."""

# A token's kind. A variable is masked, a plain word may turn out to be a name, and the
# other two always tell templates apart.
VARIABLE, PLAIN, STATE, ALARMING = range(4)
# Plain words that say what the next number is. A method's status follows its path.
BEFORE_ID, BEFORE_CODE, METHOD = range(4, 7)
# A unit's kind is this plus its place in UNITS.
FIRST_UNIT = 7

WORDS = {
    STATE: """
        started starting start stop finished complete completed done succeeded success successful
        successfully ok opened closed open close connected enabled disabled accepted created
        deleted added removed sent received hit miss up true false ready healthy paused resumed
        in out not no warn warning
    """,
    ALARMING: """
        abort aborted aborting alarm assert assertion bad broken cannot corrupt corrupted
        corruption couldn crash crashed critical dead deadlock degraded denied died disconnected
        down dropped dropping emergency err error errors exceeded exception exhausted expired fail
        failed failing fails failure failures fatal fault forbidden halted hung illegal
        insufficient invalid killed killing leak lost malformed mismatch missing offline oom
        overflow overloaded panic refused rejected segfault severe stalled stopped stuck timed
        timeout too traceback unable unauthorized unavailable uncaught unexpected unhandled
        unhealthy unreachable unrecoverable unresponsive violation
    """,
    BEFORE_ID: """
        port thread session process child job task user order line node worker shard partition
        version offset seq epoch term slot
    """,
    BEFORE_CODE: "status code statuscode status_code exitcode exit_code errno rc signal http",
    METHOD: "get post put patch delete head options",
}
# Spellings, and their size in seconds or bytes.
UNITS = {
    "ns": 1e-9,
    "us µs μs": 1e-6,
    "ms msec millis milliseconds": 1e-3,
    "s sec secs second seconds b byte bytes": 1.0,
    "m min mins minute minutes": 60.0,
    "h hour hours": 3600.0,
    "kb kib": 2.0**10,
    "mb mib": 2.0**20,
    "gb gib": 2.0**30,
    "tb tib": 2.0**40,
}
