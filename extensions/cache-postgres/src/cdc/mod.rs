//! Change data capture: evicts for every committed change to a table, whoever made it.
