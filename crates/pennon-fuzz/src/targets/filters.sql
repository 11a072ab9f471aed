i = 17 AND j IN ( 1 , 2 , 30 ) OR NOT b
i BETWEEN -9223372036854775808 AND 40.5 AND u <> 18446744073709551615
f > 1e3 OR isnan( f ) OR isinf( f ) OR signbit( f ) OR ieee_lt( f , 0.1 )
d <= decimal(9,2) '1.25' OR d > 99999999999999999999999999999999999999
s LIKE 'a%' OR s NOT ILIKE '_é%' ESCAPE '!' OR starts_with( s , '' ) OR s >= 'm'
regexp_like( s , '^[a-z]+$' , 'i' ) OR s ~* 'a|b' OR contains( s , 'x' ) OR ends_with( s , 'y' )
x = X'00ff' OR octet_length( x ) > 3 OR x IS NULL
day >= date '2024-02-29' OR day < '1970-01-01' OR day + interval '2 days' > day
t > timestamp '2024-03-10 02:30:00.5' OR t IS NOT NULL AND date_part( 'hour' , t ) = 1
date_trunc( 'month' , t ) < now() OR EXTRACT( isodow FROM day ) = 7
to_date( '2024-01-02' ) < current_date AND to_timestamp( i ) - interval 1 year < t
array_has( l , 3 ) OR array_has_any( l , [ 1 , 2 ] ) AND NOT array_has_all( l , [ 4 , null ] )
array_length( l ) > 1 AND l[ -1 ] IS DISTINCT FROM l[ 1 ]
p.a % 7 = 0 OR p['c'] || s = concat( `s` , "s" )
CASE WHEN b THEN i WHEN j < 0 THEN -i ELSE j END / 3 NOT IN ( 0 , null )
coalesce( nullif( i , 0 ) , ifnull( j , 1 ) ) - greatest( i , j , 2 ) > least( f , 1 )
abs( i ) + round( f , 2 ) + floor( f ) + ceil( f ) + trunc( f ) < sqrt( power( i , 2 ) )
exp( j ) > ln( i ) + log10( u ) + log2( f ) AND isfinite( f ) IS NOT TRUE
lower( s ) = upper( trim( s ) ) OR length( ltrim( rtrim( s ) ) ) = strpos( s , 'a' )
substr( s , 2 , j ) = left( s , -1 ) OR right( s , i ) = replace( s , 'a' , 'o''clock' )
CAST( j AS bigint unsigned ) = 1 OR TRY_CAST( s AS decimal(38,0) ) > 0 OR i::string = '7'
arrow_try_cast( i , 'LargeUtf8' ) IS NULL OR arrow_cast( j , 'Float16' ) > 1
TRY_CAST( t AS date ) = day OR TRY_CAST( t AS time(3) ) > time '12:00:00' OR ( b ) IS FALSE
TRY_CAST( day AS timestamp(0) ) <> TRY_CAST( s AS timestamptz ) AND true
