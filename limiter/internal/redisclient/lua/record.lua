-- Whole records, as tables: a list of counters, with the head's fields.

-- Decodes a value, or false for a missing key, without its expired entries.
local function decodeRecord(stored)
  if not stored then
    return { suspended = 0, blockedUntil = 0, checkpointID = 0, baseID = 0, expires = 0 }
  end
  local version, suspended, blockedUntil, checkpointID, baseID, counterCount, expires, _, _, headersOffset = read(HEAD, stored)
  local record = { suspended = suspended, blockedUntil = blockedUntil, checkpointID = checkpointID, baseID = baseID, expires = expires }
  local logOffset = headersOffset + counterCount * HEADER_SIZE
  for i = 0, version == VERSION and counterCount - 1 or -1 do
    local c = {}
    logOffset, c.used, c.unsynced, c.expires, c.older, c.log, c.tag, c.window = readCounter(stored, headersOffset + i * HEADER_SIZE, logOffset)
    if c.used > 0 then
      record[#record + 1] = c
    end
  end
  if version ~= VERSION or logOffset ~= #stored + 1 then
    error('the value is not a record of version ' .. VERSION)
  end
  return record
end

-- Writes a record, and returns its stored form and its counter headers. Until
-- inPlaceUntil, a request with this layoutHash may take the fast path.
local function saveRecord(key, record, layoutHash, inPlaceUntil)
  local counterCount, headers, logs = 0, '', ''
  for _, c in ipairs(record) do
    if c.used > 0 then
      counterCount = counterCount + 1
      headers = headers .. pack(HEADER, c.used, c.unsynced, c.expires)
      logs = logs .. pack(LOG, c.tag, c.window, c.older, #c.log / ENTRY_SIZE) .. c.log
    end
  end
  local stored = pack(HEAD, VERSION, record.suspended, record.blockedUntil, record.checkpointID, record.baseID,
    counterCount, record.expires, layoutHash, inPlaceUntil) .. headers .. logs
  if record.expires > now then
    call('SET', key, stored, 'PXAT', formatExpiry(record.expires))
  else
    call('DEL', key)
  end
  return stored, headers
end

-- Returns the counter with id's tag and window, which it moves or adds to the index.
local function moveCounter(record, index, id)
  for i = index, #record do
    local c = record[i]
    if c.tag == id.tag and c.window == id.window then
      record[i] = record[index]
      record[index] = c
      return c
    end
  end
  record[#record + 1] = { tag = id.tag, window = id.window, used = 0, unsynced = 0, expires = 0, older = 0, log = '' }
  return moveCounter(record, index, id)
end
