-- Redis and Valkey have the struct library; miniredis does not. This replaces
-- the part that records need: bytes ('B'), and integers as little-endian doubles ('d').
local struct = rawget(_G, 'struct') or {
  pack = function(format, ...)
    local values, bytes = { ... }, {}
    for i = 2, #format do
      local value = values[i - 1]
      if format:sub(i, i) == 'B' then
        bytes[#bytes + 1] = value
      else
        local fraction, exponent = math.frexp(value)
        local mantissa = math.max(fraction * 2 - 1, 0) * 2 ^ 52
        exponent = value == 0 and 0 or exponent + 1022
        for _ = 1, 6 do
          bytes[#bytes + 1] = mantissa % 256
          mantissa = math.floor(mantissa / 256)
        end
        bytes[#bytes + 1] = mantissa + exponent % 16 * 16
        bytes[#bytes + 1] = math.floor(exponent / 16)
      end
    end
    return string.char(unpack(bytes))
  end,

  unpack = function(format, data, offset)
    local values = {}
    offset = offset or 1
    for i = 2, #format do
      if format:sub(i, i) == 'B' then
        values[i - 1], offset = data:byte(offset), offset + 1
      else
        local bytes = { data:byte(offset, offset + 7) }
        local mantissa, exponent = bytes[7] % 16, bytes[8] * 16 + math.floor(bytes[7] / 16)
        for b = 6, 1, -1 do
          mantissa = mantissa * 256 + bytes[b]
        end
        values[i - 1], offset = exponent == 0 and 0 or (2 ^ 52 + mantissa) * 2 ^ (exponent - 1075), offset + 8
      end
    end
    values[#format] = offset
    return unpack(values)
  end,
}
