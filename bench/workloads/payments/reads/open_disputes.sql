SELECT p.id, m.name, p.amount FROM payments p JOIN merchants m ON m.id = p.merchant_id WHERE p.disputed ORDER BY p.amount DESC, p.id LIMIT 20;
