// Verifies tokens with Java libraries. test_verifiers.py describes the input and the output.
import com.google.crypto.tink.RegistryConfiguration;
import com.google.crypto.tink.jwt.JwkSetConverter;
import com.google.crypto.tink.jwt.JwtPublicKeyVerify;
import com.google.crypto.tink.jwt.JwtSignatureConfig;
import com.google.crypto.tink.jwt.JwtValidator;
import com.nimbusds.jose.JWSAlgorithm;
import com.nimbusds.jose.jwk.JWKSet;
import com.nimbusds.jose.jwk.source.ImmutableJWKSet;
import com.nimbusds.jose.proc.JWSVerificationKeySelector;
import com.nimbusds.jose.proc.SecurityContext;
import com.nimbusds.jwt.proc.DefaultJWTProcessor;
import org.jose4j.jwa.AlgorithmConstraints.ConstraintType;
import org.jose4j.jwk.JsonWebKeySet;
import org.jose4j.jwt.consumer.JwtConsumerBuilder;
import org.jose4j.keys.resolvers.JwksVerificationKeyResolver;

String verifyWithTink(String token, String keySet) throws Exception {
    var validator = JwtValidator.newBuilder().expectTypeHeader("JWT").build();
    return JwkSetConverter.toPublicKeysetHandle(keySet)
            .getPrimitive(RegistryConfiguration.get(), JwtPublicKeyVerify.class)
            .verifyAndDecode(token, validator)
            .getSubject();
}

String verifyWithNimbus(String algorithm, String token, String keySet) throws Exception {
    var processor = new DefaultJWTProcessor<SecurityContext>();
    var keys = new ImmutableJWKSet<SecurityContext>(JWKSet.parse(keySet));
    processor.setJWSKeySelector(new JWSVerificationKeySelector<>(JWSAlgorithm.parse(algorithm), keys));
    return processor.process(token, null).getSubject();
}

String verifyWithJose4j(String algorithm, String token, String keySet) throws Exception {
    var resolver = new JwksVerificationKeyResolver(new JsonWebKeySet(keySet).getJsonWebKeys());
    return new JwtConsumerBuilder()
            .setJwsAlgorithmConstraints(ConstraintType.PERMIT, algorithm)
            .setVerificationKeyResolver(resolver)
            .build()
            .processToClaims(token)
            .getSubject();
}

void printResult(String name, Callable<String> verifier) {
    try {
        IO.println(name + "\t" + verifier.call());
    } catch (Exception error) {
        IO.println(name + "\terror: " + error.toString().replaceAll("\\s", " "));
    }
}

void main() throws Exception {
    JwtSignatureConfig.register();
    for (String line; (line = IO.readln()) != null; ) {
        var fields = line.split(" ");
        printResult("Tink Java", () -> verifyWithTink(fields[1], fields[2]));
        printResult("Nimbus JOSE + JWT", () -> verifyWithNimbus(fields[0], fields[1], fields[2]));
        printResult("jose4j", () -> verifyWithJose4j(fields[0], fields[1], fields[2]));
    }
}
