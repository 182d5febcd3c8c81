\set prefix random(100, 999)
SELECT id, name FROM merchants WHERE name LIKE :prefix::text || '%' ORDER BY id;
