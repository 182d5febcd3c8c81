\set person random(1, :rows / 10)
SELECT made_at, amount, currency FROM payments WHERE payer_id = :person OR payee_id = :person ORDER BY made_at DESC, id;
