-- Exercises the parser, the VM, the collector and the libraries, and prints what it computes.
local seed = 12345
local function random(n)
  seed = (seed * 1103515245 + 12345) % 2147483648
  return seed // 256 % n + 1
end

local numbers = {}
for i = 1, 20000 do numbers[i] = random(100000) end
table.sort(numbers, function(a, b) return a > b end)
for i = 2, #numbers do assert(numbers[i - 1] >= numbers[i]) end
print("sorted", table.concat(numbers, ",", 1, 8), table.unpack(table.move(numbers, 1, 3, 2, {0})))

local words, counts = {}, {}
for i = 1, 15000 do words[i] = string.char(96 + random(6)):rep(random(4)) .. random(9) end
local text = table.concat(words, " ")
for letters, digit in text:gmatch("(%a+)(%d)") do counts[letters] = (counts[letters] or 0) + digit end
print("patterns", counts.a, counts.ccc, select(2, text:gsub("%f[%w]b+", string.upper)), ("(a(b)c)"):match("%b()"))
print("formats", ("%5.2f %q %x %-6s|%g"):format(math.pi, "a\nb", 255, "ab", 1e100), utf8.char(955, 8364), utf8.len("λ€"))
print("packing", string.unpack("<i4s2d", string.pack("<i4s2d", -7, "lua", 0.25)))
print("numbers", 7 // -2, 7 % -2, 2 ^ 0.5, 1 << 62, ~5 & 0xff, math.maxinteger + 1 == math.mininteger, tonumber("0x1p4"))

local function primes(limit)
  return coroutine.wrap(function()
    local crossed = {}
    for n = 2, limit do
      if not crossed[n] then
        coroutine.yield(n)
        for multiple = n * n, limit, n do crossed[multiple] = true end
      end
    end
  end)
end
local sum = 0
for prime in primes(50000) do sum = sum + prime end
assert(sum == 121013308)

local Vector = {}
Vector.__index = Vector
Vector.__add = function(a, b) return setmetatable({x = a.x + b.x}, Vector) end
Vector.__lt = function(a, b) return a.x < b.x end
Vector.__tostring = function(v) return "<" .. v.x .. ">" end
local one = setmetatable({x = 1}, Vector)
print("metatables", one + one + one, one < one + one)

local closed, finalised = 0, 0
print("errors", pcall(function()
  local guard <close> = setmetatable({}, {__close = function() closed = closed + 1 end})
  error("stop", 0)
end))
-- Through gsub, to reach the limit on C calls: filling the Lua stack would mostly time page faults.
local function overflow(text) return (text:gsub(".", overflow)) end
print("limits", closed, (pcall(overflow, "x")), select(2, load("x = = 1", "=broken")))
for _ = 1, 1000 do setmetatable({}, {__gc = function() finalised = finalised + 1 end}) end
collectgarbage("generational")
collectgarbage()
print("collector", finalised)

local function expression(depth)
  if depth == 0 then return tostring(random(50)) end
  return "(" .. expression(depth - 1) .. ({" + ", " - ", " * ", " | ", " and "})[random(5)] .. expression(depth - 1) .. ")"
end
local checksum = 0
for _ = 1, 600 do
  local chunk = assert(load("local n = 0 ::again:: n = n + 1 if n < 3 then goto again end return n + " .. expression(5)))
  checksum = (checksum * 31 + load(string.dump(chunk, true), "dumped", "b")()) & 0xffffffff
end
print("compiled", checksum)
