# Japanese LUKE base, without the entity table that these tasks don't use.
name: studio-ousia/luke-japanese-base-lite
