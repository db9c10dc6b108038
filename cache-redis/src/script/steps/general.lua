-- The result of `define_general_steps`, which `script/mod.rs` wraps around these files: a function that runs
-- the general step `name`. Without a name, it only does what has been put off.
return function(name, ...)
  if not growing_steps[name] then
    for _, action in ipairs(put_off) do action() end
    put_off = {}
  end
  return name and (growing_steps[name] or other_steps[name])(...)
end
