-- devskills, for Neovim 0.10 or later. <Leader>Dp copies the pull request's description;
-- <Leader>Dd (diagnose) and <Leader>Da (api-check) fill the quickfix list.
-- This goes in a file of its own: ~/.config/nvim/plugin/devskills.lua
local program = 'devskills'

local function copy_text(text)
  local has_clipboard = vim.fn.has("clipboard") == 1
  vim.fn.setreg(has_clipboard and "+" or '"', text)
  return (has_clipboard and "Copied: " or "No clipboard, so yanked: ") .. text:match("[^\n]*")
end

local function list_problems(text, title)
  local lines, items = vim.split(text, "\n", { trimempty = true }), {}
  for _, line in ipairs(lines) do
    local path, row, kind, message = line:match("^(%S.-):(%d+):%d+: ([ewi])%l+: (.* %[%S+%])$")
    if path then
      table.insert(items, { filename = path, lnum = tonumber(row), type = kind, text = message })
    elseif line ~= "" then
      table.insert(items, { text = line })
    end
  end
  vim.fn.setqflist({}, " ", { title = title, items = items })
  vim.cmd("botright copen")
  return lines[#lines]
end

local function run_command(args)
  local title = "devskills " .. args[1]
  local describes = args[1] == "pr-describe"
  local command = vim.list_extend(describes and { program } or { program, "problems" }, args)
  local directory = vim.bo.buftype == "" and vim.fs.root(0, ".git") or nil
  vim.notify(title .. " ...")
  vim.system(command, { cwd = directory, text = true }, vim.schedule_wrap(function(result)
    local message = result.stdout ~= "" and (describes and copy_text or list_problems)(result.stdout, title)
    local level = result.code > 1 and vim.log.levels.WARN or vim.log.levels.INFO
    vim.notify(vim.trim(result.stderr .. (message or "")), level)
  end))
end

vim.api.nvim_create_user_command("Devskills", function(options) run_command(options.fargs) end, {
  nargs = "+",
  complete = function() return { "pr-describe", "diagnose", "api-check" } end,
})
for key, name in pairs({ p = "pr-describe", d = "diagnose", a = "api-check" }) do
  vim.keymap.set("n", "<Leader>D" .. key, function() run_command({ name }) end, { desc = name })
end
