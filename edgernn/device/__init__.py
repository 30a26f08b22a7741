"""Running generated C on targets and on boards, and what it costs there."""
