\set merchant random(1, 20)
SELECT currency, sum(amount) FROM payments WHERE merchant_id = :merchant AND made_at > now() - interval '30 days' GROUP BY 1 ORDER BY 1;
