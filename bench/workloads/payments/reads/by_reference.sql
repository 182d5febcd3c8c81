\set payment random(1, :rows)
SELECT * FROM payments WHERE reference = 'PAY-' || md5(:payment::text);
