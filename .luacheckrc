-- The environment that Redis gives a script. `require` is resolved at build time.
std = "lua51"
read_globals = { "redis", "KEYS", "ARGV", "bit", "cjson", "cmsgpack", "struct" }
max_line_length = 120
