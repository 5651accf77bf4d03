{# The key of a mask is 1 if it decides the result: a true one for "any", a false one for "all". #}
const LEAST_KEY = 0u;

fn key_of(x: bool) -> u32 { return u32({{ "x" if job.how == "max" else "!x" }}); }

fn value_of(key: u32) -> u32 { return {{ "key" if job.how == "max" else "key ^ 1u" }}; }

fn combined(x: u32, y: u32) -> u32 { return x | y; }
