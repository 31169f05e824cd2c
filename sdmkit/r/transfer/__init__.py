"""Our objects as plain values, in the form that ``transfer.R`` reads and writes."""
